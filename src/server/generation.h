#pragma once

#include <functional>
#include <memory>

#include "server/http/call.h"
#include "tasks/generate/generation.h"

// What every dialect's generation shares: its cost in memory, its usage and metrics, and its failures.
namespace quire::server {

// A full cache of masks, which a running request keeps alive after the model has let its schema go.
inline constexpr Bytes kGrammarBytes = 2 * kMiB;

// Turns the events of one request into a dialect's reply. Its calls never overlap. They come on the engine's thread,
// which must not touch a spool, so all that it writes goes through Exchange::post(). What it throws fails the reply.
class GenerationWriter {
 public:
  virtual ~GenerationWriter() = default;
  // Once the engine has accepted the request.
  virtual void open() = 0;
  // Never an event of a failure or a cancellation.
  virtual void take(tasks::GenerationEvent event) = 0;
  // After the last event of the last choice.
  virtual void close(const Usage& usage) = 0;
  // In place of close(), and perhaps before open() or beside it. The exchange is failed after what this posts.
  virtual void fail(const Error& /*error*/) {}
};

struct GenerationReply {
  std::function<std::shared_ptr<GenerationWriter>(const ExchangePtr&, const tasks::GenerationRequest&)> make_writer;
  bool keeps_reports = false;  // the writer holds each token's report until the end
  Bytes other_bytes = 0;       // what else it holds, beside the text
  Bytes other_bytes_per_token = 0;
};

// Its start runs the generation, and answers as the events come. `max_tokens` is lowered if the memory for one request
// could not hold the replies.
Prepared prepare_generation(Call& call, const runtime::TextModel& model, tasks::GenerationRequest request,
                            GenerationReply reply);

}  // namespace quire::server
