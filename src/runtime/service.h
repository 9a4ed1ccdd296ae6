#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "accel/device_usage.h"
#include "audio/vad/speech_detector.h"
#include "base/executor.h"
#include "base/ledger.h"
#include "batch/engine.h"
#include "runtime/served_model.h"
#include "runtime/service_options.h"

namespace quire::runtime {

// The loaded models, their engine, and the workers that prepare requests.
class Service {
 public:
  // Fetches and loads every model.
  explicit Service(const ServiceOptions& options);
  ~Service();

  std::span<const std::reference_wrapper<const ServedModel>> models() const;
  // By name or alias. An empty name, or one of OpenAI's for recognition, is the first model of the kind. Throws
  // `not_found` or `invalid`.
  const ServedModel& model(std::string_view name, ModelKind kind) const;
  // The same, as the type of that kind: a TextModel or a WhisperModel.
  template <typename Model>
  const Model& model(std::string_view name) const {
    return static_cast<const Model&>(model(name, Model::kKind));
  }

  // The voice activity detector, with the state for one new stream.
  audio::VadModel vad_model() const;

  batch::Engine& engine();
  void resize_pool(KvBudget budget);
  // True while `auto` has no estimate and so no cap.
  bool budget_failed_open() const;
  std::optional<Bytes> memory_limit() const;
  // Empty on the CPU.
  std::optional<accel::DeviceUsage> device_usage() const;
  // What connections and requests may hold together, beside their KV blocks.
  Bytes request_allowance() const;
  // Its accounts are the parts of the memory plan.
  const std::shared_ptr<Ledger>& ledger() const;

  // Runs `job` on a worker thread: templates, tokenizing and audio decoding stay off the I/O and engine threads.
  // A job must not throw, nor wait for the engine. Long jobs have threads of their own, so they hold up no others.
  void post(std::function<void()> job, bool is_long = false);
  // Those worker threads, for a Strand.
  Executor& workers();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace quire::runtime
