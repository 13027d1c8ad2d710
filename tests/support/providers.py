"""A scripted provider that signs each reply with all that preceded it, and a client that talks to it on any API."""

import hashlib
import json
from copy import deepcopy

import anthropic
import openai
from support.loopback import Raw, completion, error

APIS = ("chat", "responses", "messages")
STALE = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def streamed(events):
    return Raw(f"event: {event.get('type')}\ndata: {json.dumps(event)}\n\n".encode() for event in events)


def prompt_of(request):
    """As Claude reads it: a text is one block, and a cache's breakpoints are no part of it."""

    def blocks(content):
        listed = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
        return [{name: value for name, value in block.items() if name != "cache_control"} for block in listed]

    said = request.get("messages") or request["input"]
    said = [{"role": "user", "content": said}] if isinstance(said, str) else said
    opening = blocks(request.get("system") or request.get("instructions"))
    return [opening, *(one | {"content": blocks(one.get("content"))} for one in said)]


class Provider:
    """Answers "Noted.", or calls a tool where the last message says "look". `faults` are for the next requests."""

    def __init__(self, server):
        self.server, self.faults, self.refusals = server, [], 0
        server.script = self

    def __call__(self, request):
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, Raw):
            return fault
        prompt, path = prompt_of(request), self.server.paths[-1]
        calls = "look" in json.dumps(prompt[-1])
        if "/messages" in path:
            return self._message(request, prompt, calls, fault)
        return self._response(request, calls) if "/responses" in path else self._completion(request, calls)

    def _message(self, request, prompt, calls, fault):
        def signature(prefix):
            return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()

        signed = [(n, block) for n, one in enumerate(prompt[1:], 1) for block in one["content"] if "signature" in block]
        drops = "thinking-binding-controls" in self.server.headers[-1].get("anthropic-beta", "") and (
            request["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
        )
        if not drops and any(block["signature"] != signature(prompt[:n]) for n, block in signed):
            self.refusals += 1
            return error(400, STALE, type="invalid_request_error")
        if "count_tokens" in self.server.paths[-1]:
            return Raw({"input_tokens": 7})
        thought = {"type": "thinking", "thinking": "Hm.", "signature": signature(prompt)}
        use = {"type": "tool_use", "id": f"t{len(prompt)}", "name": "stock", "input": {}}
        block, usage = use if calls else {"type": "text", "text": "Noted."}, {"input_tokens": 1, "output_tokens": 1}
        body = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
        if not request.get("stream"):
            return Raw(body | {"content": [thought, block]})
        signing = {"type": "signature_delta", "signature": thought["signature"]}
        events = [
            {"type": "message_start", "message": body},
            {"type": "content_block_start", "index": 0, "content_block": thought | {"signature": ""}},
            {"type": "content_block_delta", "index": 0, "delta": signing},
            {"type": "content_block_start", "index": 1, "content_block": block},
        ]
        return streamed(events if fault else [*events, {"type": "message_stop"}])

    def _response(self, request, calls):
        number = len(self.server.requests)
        call = {"type": "function_call", "id": f"fc{number}", "call_id": f"c{number}", "name": "stock"}
        content = [{"type": "output_text", "text": "Noted.", "annotations": []}]
        said = {"type": "message", "id": f"m{number}", "role": "assistant", "status": "completed", "content": content}
        output = [call | {"arguments": "{}"} if calls else said]
        body = {"id": f"resp{number}", "object": "response", "model": "m", "status": "completed", "output": output}
        return streamed([{"type": "response.completed", "response": body}]) if request.get("stream") else Raw(body)

    def _completion(self, request, calls):
        call = {
            "id": f"c{len(request['messages'])}",
            "type": "function",
            "function": {"name": "stock", "arguments": ""},
        }
        reply = completion(None, "tool_calls", [call]) if calls else completion("Noted.")
        choice = reply.body["choices"][0]
        chunk = {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": "stop"}]}
        return streamed([chunk]) if request.get("stream") else reply


class Caller:
    """One conversation through the provider's own client. A turn that fails leaves it as it was."""

    def __init__(self, api, url, stream=False):
        self.api, self.url, self.stream, self.messages = api, url, stream, []

    def branch(self, length=None):
        other = deepcopy(self)
        other.messages = other.messages[:length]
        return other

    def say(self, content):
        """Answers each tool call too."""
        said = [{"role": "user", "content": content}]
        while said:
            reply, said = getattr(self, f"_{self.api}")(asked := [*self.messages, *said])
            self.messages = [*asked, *reply]
        return self

    def _chat(self, messages):
        system = {"role": "system", "content": "Be brief."}
        with openai.OpenAI(base_url=f"{self.url}/v1", api_key="key", max_retries=0) as client:
            reply = client.chat.completions.create(model="m", messages=[system, *messages], stream=self.stream)
            message = (list(reply)[-1].choices[0].delta if self.stream else reply.choices[0].message).to_dict()
        calls = message.get("tool_calls", ())
        return [message], [{"role": "tool", "tool_call_id": call["id"], "content": "12"} for call in calls]

    def _responses(self, items):
        with openai.OpenAI(base_url=f"{self.url}/v1", api_key="key", max_retries=0) as client:
            reply = client.responses.create(model="m", instructions="Be brief.", input=items, stream=self.stream)
            output = [item.to_dict() for item in (list(reply)[-1].response if self.stream else reply).output]
        calls = (item["call_id"] for item in output if "call_id" in item)
        return output, [{"type": "function_call_output", "call_id": call, "output": "12"} for call in calls]

    def _messages(self, messages):
        """As Claude Code does, it moves the cache's breakpoint to the last message, which must be blocks for that."""
        *before, last = prompt_of({"messages": messages})[1:]
        last["content"][-1]["cache_control"] = {"type": "ephemeral"}
        fields = {"model": "m", "max_tokens": 9, "system": "Be brief.", "messages": [*messages[: len(before)], last]}
        with anthropic.Anthropic(base_url=self.url, api_key="key", max_retries=0) as client:
            if self.stream:
                with client.messages.stream(**fields) as events:
                    reply = events.get_final_message()
            else:
                reply = client.messages.create(**fields)
        content = [block.model_dump(exclude_none=True) for block in reply.content]
        results = [{"type": "tool_result", "tool_use_id": one["id"], "content": "12"} for one in content if "id" in one]
        return [{"role": "assistant", "content": content}], [{"role": "user", "content": results}] * bool(results)
