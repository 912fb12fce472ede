"""The teacher over scripted models and tools."""

from typing import get_args

from coa_core.distill.teacher.run import Role, TeacherSettings
from coa_core.distill.teacher.solver import Teacher
from coa_core.rollouts.toolbox import Toolbox
from coa_core.types import Problem
from tests.tiny import FakeTool, ScriptedChat


class Recording(ScriptedChat):
    """Keeps whole conversations too."""

    def __init__(self, *replies):
        super().__init__(*replies)
        self.conversations = []

    async def reply(self, messages, settings):
        self.conversations.append(list(messages))
        return await super().reply(messages, settings)


async def teach(settings, replies, kind="text", tools=("wiki_search", "code"), output=None):
    models = {role: Recording(*replies.get(role, ["?"])) for role in get_args(Role)}
    toolbox = Toolbox(FakeTool(tag, output or (lambda text: f"about {text}")) for tag in tools)
    teacher = Teacher(models, toolbox, TeacherSettings(**settings), 0)
    return await teacher(Problem("1", "Q?", kind, "any")), models


def tags(run):
    return " ".join(block.tag for block in run.blocks)


def texts(run, tag):
    return [block.text for block in run.blocks if block.tag == tag]
