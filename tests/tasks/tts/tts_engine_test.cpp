#include "tasks/tts/tts_engine.h"

#include <condition_variable>

#include "base/file.h"
#include "support/errors.h"
#include "support/fake_program.h"

namespace quire::tasks {
namespace {

using namespace std::chrono_literals;
using quire::testing::FakeProgram;

// Declare it before the TTS engine, whose threads call it.
class ChunkListener {
 public:
  TtsSink sink() {
    return [this](TtsChunk chunk) {
      const std::lock_guard lock(mutex_);
      chunks_.push_back(std::move(chunk));
      arrived_.notify_all();
    };
  }

  // All that have come, once there are `count` or patience runs out.
  std::vector<TtsChunk> wait_for(std::size_t count, std::chrono::milliseconds patience = 30s) {
    std::unique_lock lock(mutex_);
    arrived_.wait_for(lock, patience, [&] { return chunks_.size() >= count; });
    return chunks_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<TtsChunk> chunks_;
};

std::shared_ptr<TtsStream> say_whole(TtsEngine& tts, ChunkListener& listener, std::string_view text) {
  auto tts_stream = tts.open({}, listener.sink());
  tts_stream->add(text);
  tts_stream->finish();
  return tts_stream;
}

TEST(TtsEngine, RunsTwoJobsAtOnceAndKeepsTheirOrder) {
  // The first sentence can end only after the second has.
  const FakeProgram espeak("espeak-ng", R"(read -r text
    [ "$text" = One. ] && until [ -e "$here/Two." ]; do sleep 0.01; done
    echo "$text" | real "$@"; touch "$here/$text")");
  ChunkListener listener;
  TtsEngine tts({});
  say_whole(tts, listener, "One. Two.");
  const auto chunks = listener.wait_for(2);
  ASSERT_EQ(chunks.size(), 2);
  EXPECT_EQ(chunks[0].text + "|" + chunks[1].text, "One.| Two.");
  EXPECT_GT(chunks[0].audio.seconds(), 0.2);
  EXPECT_TRUE(chunks[1].last);
}

TEST(TtsEngine, AChildThatFailsOrHangsCostsOneSentence) {
  const FakeProgram espeak("espeak-ng", R"(read -r text
    case $text in Fail.) echo broken >&2; exit 3;; Hang.) sleep 60;; esac
    echo "$text" | real "$@")");
  ChunkListener listener;
  TtsEngine tts({.synthesiser = {.deadline = 1500ms}});
  say_whole(tts, listener, "Fail. Hang. Fine.");
  const auto chunks = listener.wait_for(3);
  ASSERT_EQ(chunks.size(), 3);
  const auto complaint = [&](int index) -> std::string {
    return chunks[index].error.value_or(Error(Fault::internal, "")).what();
  };
  EXPECT_EQ(complaint(0), "espeak-ng exited with status 3: broken");
  EXPECT_EQ(complaint(1), "espeak-ng did not finish within 1.5 s");
  EXPECT_GT(chunks[2].audio.seconds(), 0.2);
}

TEST(TtsEngine, GivesEspeakAnEnglishPriceInWords) {
  const FakeProgram espeak("espeak-ng", R"(tee "$here/text" | real "$@")");
  ChunkListener listener;
  TtsEngine tts({});
  say_whole(tts, listener, "It is $5.");
  ASSERT_EQ(listener.wait_for(1).size(), 1);
  EXPECT_EQ(read_file(espeak.folder().path() / "text"), "It is 5 dollars.\n");
}

TEST(TtsEngine, WithoutStreamingWaitsForTheWholeText) {
  ChunkListener listener;
  TtsEngine tts({.jobs = 1, .stream = false});
  const auto tts_stream = tts.open({}, listener.sink());
  tts_stream->add("One. Two. Thr");
  EXPECT_TRUE(listener.wait_for(1, 200ms).empty());
  tts_stream->finish();
  EXPECT_EQ(listener.wait_for(3).size(), 3);
}

TEST(TtsEngine, AListenerThatStallsHoldsUpOnlyItself) {
  ChunkListener stalled;
  ChunkListener other;
  TtsEngine tts({.jobs = 1});
  const auto tts_stream = say_whole(tts, stalled, "One. Two. Three. Four. Five.");
  stalled.wait_for(3);
  say_whole(tts, other, "Hello.");
  EXPECT_EQ(other.wait_for(1).size(), 1);
  EXPECT_EQ(stalled.wait_for(3).size(), 3);
  tts_stream->acknowledge();
  EXPECT_EQ(stalled.wait_for(4).size(), 4);
}

TEST(TtsEngine, CancellingFreesTheJob) {
  const FakeProgram espeak("espeak-ng", R"(read -r text
    [ "$text" = Hang. ] && touch "$here/hung" && sleep 600
    echo "$text" | real "$@")");
  ChunkListener cancelled;
  ChunkListener other;
  TtsEngine tts({.synthesiser = {.deadline = 600s}, .jobs = 1});
  const auto tts_stream = say_whole(tts, cancelled, "Hang.");
  while (!exists(espeak.folder().path() / "hung")) std::this_thread::sleep_for(5ms);
  tts_stream->cancel();
  say_whole(tts, other, "Hello.");
  EXPECT_EQ(other.wait_for(1).size(), 1);
  EXPECT_TRUE(cancelled.wait_for(0).empty());
}

TEST(TtsEngine, SpeaksAJapaneseReplyWhileItsTokensArrive) {
  const auto voice = quire::testing::shared_file("corpus/voices/mei_normal.htsvoice");
  if (!exists(voice)) GTEST_SKIP() << voice << " is absent";
  ChunkListener listener;
  TtsEngine tts({.synthesiser = {.voice_file = voice}});
  const auto tts_stream = tts.open({}, listener.sink());
  for (const char* token : {"**", "パリ", "**", "は", "フランス", "です", "。", "42"}) tts_stream->add(token);
  ASSERT_EQ(listener.wait_for(1).size(), 1);
  for (const char* token : {"！", "😀", "\n", "Good", " bye"}) tts_stream->add(token);
  tts_stream->finish();

  std::vector<std::pair<std::string, int>> spoken;
  for (const TtsChunk& chunk : listener.wait_for(4)) spoken.emplace_back(chunk.spoken, chunk.audio.rate);
  EXPECT_EQ(spoken, (decltype(spoken){{"パリはフランスです。", 48000}, {"42！", 48000}, {"", 0}, {"Good bye", 22050}}));
}

TEST(TtsEngine, KnowsStockNamesAndLanguageCodes) {
  const TtsEngine tts({.synthesiser = {.installed_voices = "/nonexistent"}});
  EXPECT_EQ(tts.voice_named("Nova").language, std::nullopt);
  EXPECT_EQ(tts.voice_named("pt_BR").language, "pt-br");
  EXPECT_EQ(tts.voice_named("de-AT").language, "de");
  EXPECT_EQ(tts.voice_named("zh").language, "zh");
  EXPECT_ERROR(tts.voice_named("my-voice"), "unknown voice");
  EXPECT_ERROR(tts.voice_named("../voice"), "unknown voice");
  EXPECT_ERROR(tts.voice_named("ja-JP"), "--voice-file");
}

}  // namespace
}  // namespace quire::tasks
