#pragma once

#include <filesystem>
#include <vector>

#include "batch/engine.h"
#include "models/model.h"
#include "sampling/scores.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::runtime {

inline constexpr std::string_view kOrdinaryPassage =
    "The ferry left at seven, as it does on most days. \"Is there a later one?\" she asked. He checked the board, "
    "which "
    "listed 3 more crossings, and said that the last would sail at 9:45 if the weather held. Most of the island's "
    "people "
    "work on the mainland, so a storm changes everything.";

// Runs the engine's steps on one model. Every policy must be a ScoringPolicy, and with an encoder a WindowPolicy.
class ModelRunner : public batch::Runner {
 public:
  ModelRunner(accel::Backend& backend, const std::filesystem::path& folder, execution::KvMode mode,
              const text::Tokenizer& tokenizer);

  models::Model& model() { return model_; }
  batch::ModelShape shape() const;

  void encode(const batch::EncoderSlice& slice) override;
  void run(std::span<const batch::Chunk> chunks) override;

 private:
  struct Output {
    sampling::ScoringPolicy* policy;
    int sequence;
    int position;
  };

  void show_scores(std::span<const Output> outputs, std::span<const float> states);

  models::Model model_;
  std::vector<models::SequenceInput> pieces_;
  std::vector<Output> outputs_;
};

}  // namespace quire::runtime
