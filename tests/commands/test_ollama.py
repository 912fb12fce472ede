import re

import pytest

from coa_core.commands.ollama import go_template
from coa_core.models.loading import load_tokenizer
from coa_core.models.rendering import Renderer


@pytest.mark.slow
def test_granites_calls_and_results_are_spelt_as_in_its_own_template():
    template = go_template(Renderer(load_tokenizer("ibm-granite/granite-4.0-350m")))
    name, arguments = "{{ .Function.Name }}", "{{ .Function.Arguments }}"
    call = f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'
    assert call in template and "<|start_of_role|>user<|end_of_role|>\\n<tool_response>" in template
    assert not re.search(r'zq|"""', template)
