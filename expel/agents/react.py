"""ReAct: think, act, read the result, and again until the end. Act is the same without the thoughts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from expel.agents.conversation import INVALID, all_turns, alternating, opening, turns
from expel.agents.replies import Turn, parse_answer, parse_command, parse_turn
from expel.core.calling import in_thread
from expel.core.chat import Message, Request
from expel.core.environments import Environment, Episode, Observation, is_stuck
from expel.core.guidance import Guidance, with_note
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Attempt, Step, Task, Trajectory

FREE_THOUGHTS = 2
ExamplesFor = Callable[[str], Sequence[Trajectory]]


@dataclass(frozen=True)
class ReAct:
    """Actions are written as text. A native tool call is taken as well."""

    model: ChatModel
    prompts: Prompts
    environment: Environment
    max_steps: int = 7
    max_repeats: int | None = None
    """It is stuck, and halts, once an action gets the same observation more often than this in a row."""
    thinks: bool = True
    examples_for: ExamplesFor | None = None
    """If given, the examples are chosen anew after each thought."""

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        async with self.environment.start(task) as episode:
            steps = [Step(observation=episode.opening)] if episode.opening else []
            reward = 0.0 if self.environment.rewards else None
            seen = Observation(episode.opening, image=episode.image)
            shown: list[Step] = []
            actions = thoughts_in_a_row = unparsable = 0
            while actions < self.max_steps and not is_stuck(steps, self.max_repeats):
                for step in steps[len(shown) :]:
                    shown.append(step.replace(observation=with_note(step.observation, guidance.for_step(steps))))
                turn = await self._next_turn(task, guidance, shown, seen.image)
                thought = turn.thought if self.thinks else ""
                if turn.finishes and not self.environment.rewards:
                    steps.append(Step(thought=thought, action=turn.action))
                    return Attempt(answer=turn.argument, steps=tuple(steps), unparsable=unparsable)
                thoughts_in_a_row = thoughts_in_a_row + 1 if turn.tool is None and not turn.problem else 0
                if thought and 0 < thoughts_in_a_row <= FREE_THOUGHTS:
                    seen = Observation("Noted. Now give an action.", image=seen.image)
                else:
                    seen = await self._perform(turn, episode)
                    actions, unparsable = actions + 1, unparsable + (turn.tool is None)
                steps.append(Step(thought=thought, action=turn.action, observation=seen.text))
                reward = reward if seen.reward is None else seen.reward
                if seen.done:
                    break
                if self.examples_for and thought:
                    guidance = guidance.replace(
                        examples=await in_thread(self.examples_for, thought) or guidance.examples
                    )
        return Attempt(steps=tuple(steps), unparsable=unparsable, reward=reward)

    async def _next_turn(self, task: Task, guidance: Guidance, steps: Sequence[Step], image: str) -> Turn:
        world = self.environment
        about = {"environment": world, "tools": world.tools, "max_steps": self.max_steps, "thinks": self.thinks}
        system = self.prompts("react", task=task, guidance=guidance, **about)
        messages = alternating([*opening(self.prompts, system, task, guidance, self._replay), *turns(steps)])
        request = Request(messages=messages, stop=("\nObservation:",), enough_tokens=256)
        reply = await self.model.reply(request.showing(image))
        native = [Turn(reply.text, call.function.name, call.function.arguments) for call in reply.tool_calls]
        parse = parse_command if world.takes_commands else parse_turn if world.tools else parse_answer
        return native[0] if native else parse(reply.text)

    def _replay(self, example: Attempt) -> list[Message]:
        acts = [step.replace(thought="") for step in example.steps if step.action or not step.thought]
        return all_turns(example if self.thinks else example.replace(steps=acts))

    async def _perform(self, turn: Turn, episode: Episode) -> Observation:
        fits = turn.tool is not None and self.environment.takes_commands == (not turn.tool)
        if fits and (seen := await episode.step(str(turn.tool).lower(), turn.argument)):
            return seen
        problem = turn.problem or (f"There is no tool {turn.tool}." if turn.tool else "No action was given.")
        names = [*self.environment.tools, *([] if self.environment.rewards else ["Finish"])]
        return Observation(f"{INVALID} {problem}" + f" Use one of: {', '.join(names)}." * bool(names))
