"""The insight writer that the settings name."""

from expel.core.protocols import ChatModel, Writer
from expel.factories.factory import Factory
from expel.factories.models import is_local
from expel.insights.votes import Voting
from expel.learners.paper.writers import FillInWriter, OpenWriter
from expel.settings.schema import Settings


def voting(settings: Settings) -> Voting:
    return Voting(settings.insight_cap, settings.constant_downvote, settings.review)


def insight_model(factory: Factory) -> ChatModel:
    name = factory.settings.insight_model or factory.settings.model
    return factory.model(name, "Writing insights needs a model. Give --model or --insight-model.")


def writer_of(factory: Factory) -> Writer:
    settings, model = factory.settings, insight_model(factory)
    writer = OpenWriter(model, factory.prompts, voting(settings), settings.extract_reflections, settings.uses_labels)
    fills_in = is_local(model.name) if settings.writer == "auto" else settings.writer == "fill-in"
    return FillInWriter(model, factory.prompts, otherwise=writer) if fills_in else writer
