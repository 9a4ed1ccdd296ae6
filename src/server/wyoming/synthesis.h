#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/service.h"
#include "server/body/fields.h"
#include "server/wyoming/context.h"
#include "server/wyoming/request_log.h"
#include "tasks/tts/sentences.h"
#include "tasks/tts/tts_engine.h"

namespace quire::server::wyoming {

// From a `synthesize` or `synthesize-start` event.
tasks::Voice read_voice(const Fields& event, const tasks::TtsEngine& tts);

// One text, from its first event to the end of its audio. Only for use in its session's steps. To let go of it cancels
// its work.
//
// A client may take any time over a streamed text. So the sentences that are finished are spoken as a passage of their
// own, and neither working memory nor a voice's model is held between passages.
class Synthesis : public std::enable_shared_from_this<Synthesis> {
 public:
  Synthesis(const SessionContext& session, tasks::Voice voice, bool is_streamed);
  ~Synthesis();

  void add(std::string_view text);
  void finish();

  bool has_text() const { return characters_ > 0; }
  bool has_all_input() const { return has_all_input_; }
  bool is_speaking() const { return !passage_.empty(); }
  RequestLog& log() { return log_; }

 private:
  void advance();
  void await_model();
  void await_memory();
  void join_queue();
  void speak_passage();
  void take(const tasks::TtsChunk& chunk);
  void send_audio(const audio::Clip& clip);
  void stop_audio();
  void end();

  const SessionContext& session_;
  tasks::Voice voice_;
  const bool is_streamed_;
  RequestLog log_;
  Lease text_lease_;
  tasks::SentenceSplitter splitter_;
  std::string unspoken_;  // whole sentences
  std::size_t characters_ = 0;
  bool has_all_input_ = false;

  // These are for one passage, from its first wait to its last chunk.
  std::string passage_;
  std::shared_ptr<runtime::ModelUse> model_use_;
  Lease working_lease_;
  std::shared_ptr<batch::Request> place_;  // in the queue, while it waits
  std::shared_ptr<tasks::TtsStream> stream_;

  std::optional<int> rate_;  // of the first sound, which clients take for that of all
  bool is_in_audio_ = false;
};

}  // namespace quire::server::wyoming
