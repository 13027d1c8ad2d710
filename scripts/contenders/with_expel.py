"""It learns from right or wrong alone, unless it is given the `labels` as successes."""

from tempfile import TemporaryDirectory

from job import compete, job

from expel import Experience, Task

labels = job.options.pop("labels", False)
settings = {"model": "actor", "reflection_model": "teacher", "insight_model": "writer", "choices": job.choices}


def learn():
    tasks = [Task(instruction=text, expected=label) for text, label in job.train]
    if labels:
        for task in tasks:
            experience.record(task, task.expected, success=True)
    else:
        experience.learn(tasks, max_calls=job.budget)
    return answer


def answer(text):
    return experience.run(text).answer


with (
    TemporaryDirectory() as store,
    Experience(store, instructions=job.instructions, **settings, **job.options) as experience,
):
    compete(answer, learn)
