#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/service.h"
#include "tasks/generate/generation.h"

namespace quire::cli {

struct DialogueOptions {
  std::optional<std::string> system;
  std::optional<int> max_tokens;
  std::optional<float> temperature;
  std::optional<std::uint64_t> seed;
  std::optional<std::string> reasoning_effort;
};

// The turns of `quire chat`, with the service's first text model.
class Dialogue {
 public:
  enum class Outcome {
    answered,
    stopped,    // the part of the reply that was printed is kept
    withdrawn,  // stopped before any of the reply, so the question is not kept
  };

  Dialogue(runtime::Service& service, DialogueOptions options);

  // Prints the reply as it comes, until it ends or `stops` is true. After an Error the conversation is as it was.
  Outcome ask(
      const std::string& question, const std::function<bool()>& stops = [] { return false; });
  // The system prompt stays.
  void clear() { turns_.clear(); }

  bool is_empty() const { return turns_.empty(); }
  const std::string& model_name() const { return model_.name; }

 private:
  tasks::GenerationRequest request_for(const std::string& question) const;

  runtime::Service& service_;
  const runtime::TextModel& model_;
  const DialogueOptions options_;
  std::vector<text::Message> turns_;  // the user's and the assistant's, in turn
};

}  // namespace quire::cli
