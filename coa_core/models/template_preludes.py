"""Jinja that goes before a model's chat template, and rewrites the messages that it is given."""

_LISTING = r"""
{%- if tools -%}
  {%- set listing = namespace(text='You can call these tools:') -%}
  {%- for tool in tools -%}
    {%- set own = tool.function if tool.function is defined else tool -%}
    {%- set entry = {'name': own.name, 'description': own.description or '',
                     'parameters': own.parameters or {}} -%}
    {%- set listing.text = listing.text ~ '\n' ~ (entry | tojson) -%}
  {%- endfor -%}
  {%- set listed = listing.text ~ '\nTo call one, write:\n<tool_call>\n'
                   ~ '{"name": NAME, "arguments": {...}}\n</tool_call>' -%}
  {%- if messages[0].role == 'system' -%}
    {%- set joined = messages[0].content ~ '\n\n' ~ listed -%}
    {%- set messages = [{'role': 'system', 'content': joined}] + messages[1:] -%}
  {%- else -%}
    {%- set messages = [{'role': 'system', 'content': listed}] + messages -%}
  {%- endif -%}
{%- endif -%}
{%- set tools = none -%}
"""
_CALLS = r"""
{%- set plain = namespace(messages=[], text='') -%}
{%- for each in messages -%}
  {%- set plain.text = each.content or '' -%}
  {%- for call in each.tool_calls or [] -%}
    {%- set given = call.function.arguments -%}
    {%- set plain.text = plain.text ~ ('\n' if plain.text and plain.text[-1] != '\n' else '')
          ~ '<tool_call>\n{"name": ' ~ (call.function.name | tojson) ~ ', "arguments": '
          ~ (given if given is string else given | tojson) ~ '}\n</tool_call>' -%}
  {%- endfor -%}
  {%- if each.role == 'tool' -%}
    {%- set plain.text = '<tool_response>\n' ~ plain.text ~ '\n</tool_response>' -%}
    {%- if not loop.first and loop.previtem.role == 'tool' -%}
      {%- set plain.text = plain.messages[-1].content ~ '\n' ~ plain.text -%}
      {%- set plain.messages = plain.messages[:-1] -%}
    {%- endif -%}
  {%- endif -%}
  {%- set role = 'user' if each.role == 'tool' else each.role -%}
  {%- set plain.messages = plain.messages + [{'role': role, 'content': plain.text}] -%}
{%- endfor -%}
{%- set messages = plain.messages %}
"""


def plain_tools(lists_tools: bool) -> str:
    """Turns calls and results into the text of ordinary messages, spelt as Hermes has them."""
    return ("" if lists_tools else _LISTING.lstrip()) + _CALLS.lstrip()


def defaults(system: str) -> str:
    """Thinking is on, and a conversation that has no system message gets this one."""
    thinking = "{%- set enable_thinking = enable_thinking is not false %}\n"
    return thinking + bool(system) * (
        "{%- if messages[0].role != 'system' -%}\n"
        f"  {{%- set messages = [{{'role': 'system', 'content': {system!a}}}] + messages -%}}\n"
        "{%- endif %}\n"
    )
