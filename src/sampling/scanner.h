#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "models/language_model.h"
#include "sampling/scores.h"

namespace quire::sampling {

// Turns a step's final states into Scores, a few rows at a time. Rows count from the first of the states.
class Scanner {
 public:
  using NeedsOf = std::function<std::optional<ScoreNeeds>(int row)>;
  // For one call with each row, on any thread.
  using ScoresOf = std::function<Scores(int row)>;
  // Gets rows [first, end), in order.
  using Show = std::function<void(int first, int end, const ScoresOf&)>;

  // All three must outlive it.
  Scanner(accel::Backend& backend, const models::LmHead& lm_head, models::LanguageModelPass& pass)
      : backend_(backend), lm_head_(lm_head), pass_(pass) {}

  // `needs_of` is asked only by a backend that keeps whole steps.
  void scan(accel::Rows states, const NeedsOf& needs_of, const Show& show);

 private:
  // Consecutive rows that take one read of the head.
  struct Scan {
    int first;
    int end;
  };
  // A row whose scores come as shortlists.
  struct ListedRow {
    explicit ListedRow(ScoreNeeds needs);

    ScoreNeeds::Exactness exactness;
    Tokens named;
    accel::ShortlistRequest request;
    std::vector<accel::ListedToken> tokens;
    Scores::Unlisted unlisted{};
  };

  accel::Rows states_of(Scan scan) const { return {states_.buffer, states_.first + scan.first, scan.end - scan.first}; }
  void scan_on_device(std::span<const Scan> scans);
  void read_shortlists(int first, int end);
  void show_scan(Scan scan, const Show& show);

  accel::Backend& backend_;
  const models::LmHead& lm_head_;
  models::LanguageModelPass& pass_;
  // Of the call in hand.
  accel::Rows states_{};
  std::vector<std::optional<ListedRow>> listed_;  // [row]
};

}  // namespace quire::sampling
