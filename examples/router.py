"""An agent of one's own for EvoSkill. It is a plain program, so the example needs no key: it follows keyword rules."""

import re
from collections import Counter


def route(task, guidance):
    rules = re.findall(r"^\W*(.+?)\s*->\s*(\w+)", "\n".join(skill.body for skill in guidance.skills), re.MULTILINE)
    votes = Counter(
        team
        for words, team in rules
        for word in words.lower().split(",")
        if team in task.choices and re.search(rf"\b{re.escape(word.strip())}", task.instruction.lower())
    )
    return votes.most_common(1)[0][0] if votes else "billing"
