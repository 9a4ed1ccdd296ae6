"""The `wyoming` package's own client, one call at a time."""

import asyncio
import re

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.error import Error
from wyoming.info import Describe, Info
from wyoming.tts import Synthesize, SynthesizeVoice

WYOMING = ("--wyoming-port", 0)
MONO = {"rate": 16000, "width": 2, "channels": 1}


def wyoming_port(server):
    return int(server.wait_for_log(r"listening on tcp://\S+:(\d+)")[1])


def chunks_of(audio, form=MONO, step=2048):
    return [AudioChunk(**form, audio=audio[at : at + step]) for at in range(0, len(audio), step)]


def sound_of(events):
    return b"".join(event.payload for event in events if AudioChunk.is_type(event.type))


def kinds_of(events):
    """Their types, with a run of one type as one."""
    return re.sub(r"(\S+)( \1(?!\S))+", r"\1", " ".join(event.type for event in events)).split()


class WyomingClient:
    def __init__(self, server):
        self.runner = asyncio.Runner()
        self.client = AsyncTcpClient("127.0.0.1", wyoming_port(server), read_timeout=300)
        self.runner.run(self.client.connect())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.runner:
            self.runner.run(self.client.disconnect())

    def send(self, *messages):
        async def send_all():
            for message in messages:
                await self.client.write_event(message.event() if hasattr(message, "event") else message)

        self.runner.run(send_all())

    def read(self):
        """None once the server has closed the connection."""
        return self.runner.run(self.client.read_event())

    def until(self, kind):
        """The events up to and including the next one of this type."""
        events = []
        while not events or events[-1].type != kind:
            events.append(self.read())
            assert events[-1] is not None, f"closed after {kinds_of(events[:-1])}"
            assert events[-1].type != "error" or kind == "error", events[-1]
        return events

    def error(self):
        """The next error, which must be the connection's last event."""
        error = Error.from_event(self.until("error")[-1])
        assert self.read() is None
        return error

    def describe(self):
        self.send(Describe())
        return Info.from_event(self.until("info")[-1])

    def transcribe(self, audio, form=MONO, step=2048, **fields):
        self.send(Transcribe(**fields), AudioStart(**form), *chunks_of(audio, form, step), AudioStop())
        return Transcript.from_event(self.until("transcript-stop")[-2])

    def synthesize(self, text, **voice):
        self.send(Synthesize(text, SynthesizeVoice(**voice) if voice else None))
        return self.until("audio-stop")
