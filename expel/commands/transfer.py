"""insights transfer: another store's insights, rewritten for new tasks."""

from pathlib import Path

from expel.commands.session import Session
from expel.core.errors import InputError
from expel.core.reports import ExtractReport
from expel.factories.guidance import insights_in
from expel.factories.learners import voting
from expel.journal import scope
from expel.learners.transfer import Transfer


async def transfer(source: Path, about: str, session: Session, *, with_examples: bool) -> ExtractReport:
    factory, settings = session.factory, session.settings
    insights, examples = insights_in(source, settings), factory.examples.solved if with_examples else ()
    if not settings.instructions:
        raise InputError("Say what the new tasks are, with --instructions or with their suite after --to.")
    transfer = Transfer(factory.insight_model(), factory.prompts, session.log, voting(settings))
    with scope.at(settings.seed):
        report = await transfer.run(insights, about, examples, session.progress.start("transfer"))
    return report.replace(usage=session.progress.usage)
