"""A Realtime session through the official SDK. Every event is validated against the SDK's own types."""

import base64
from contextlib import contextmanager

import pydantic
from harness import TINY_MODELS
from openai.types.realtime import RealtimeServerEvent

EVENT = pydantic.TypeAdapter(RealtimeServerEvent)
TRANSCRIBED = "conversation.item.input_audio_transcription.completed"
MANUAL = {"input": {"turn_detection": None}}
TINY_PAIR = ("-m", TINY_MODELS / "qwen2", "-m", TINY_MODELS / "whisper-80")


class Session:
    def __init__(self, connection):
        self.connection = connection

    def until(self, kind):
        """The events up to and including the next one of this type."""
        events = []
        while not events or events[-1].type != kind:
            events.append(EVENT.validate_json(self.connection.recv_bytes()))
            assert events[-1].type != "error" or kind == "error", events[-1]
        return events

    def next(self, kind):
        return self.until(kind)[-1]

    def append(self, audio, step=4801):
        for at in range(0, len(audio), step):
            self.connection.input_audio_buffer.append(audio=base64.b64encode(audio[at : at + step]).decode())

    def type_in(self, text):
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
        self.connection.conversation.item.create(item=item)
        return self.next("conversation.item.done").item


@contextmanager
def open_session(server, **settings):
    # A ping is answered after the audio that was sent before it, and a sanitizer makes that a hundred times slower.
    patient = {"ping_timeout": 300}
    with server.client.realtime.connect(model="gpt-realtime", websocket_connection_options=patient) as connection:
        session = Session(connection)
        session.next("session.created")
        connection.session.update(session={"type": "realtime"} | settings)
        session.next("session.updated")
        yield session
    server.wait_idle()


def deltas(events, kind):
    return [event.delta for event in events if event.type == f"response.{kind}.delta"]
