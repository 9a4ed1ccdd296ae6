#include "batch/step_costs.h"

#include <algorithm>
#include <cmath>

namespace quire::batch {
namespace {

// Until it is measured, each row is taken to cost this share of a step of one row.
constexpr double kAssumedRowShare = 0.15;
// The first measurements replace what was assumed, and later ones are averaged.
constexpr double kLastLearningRate = 0.2;
constexpr double kSettling = 0.1;
// One step may have been held up by anything, so its surprise counts for no more than this.
constexpr double kLargestSurprise = 0.4;
// A cost that is too high is never tried again, so it sinks back towards the assumed one.
constexpr double kForgetting = 0.002;

double assumed_growth(int rows) { return std::log1p(kAssumedRowShare / (1 + kAssumedRowShare * (rows - 1))); }

}  // namespace

StepCosts::StepCosts() {
  for (int rows = 1; rows < kMostRows; ++rows) growth_[rows] = assumed_growth(rows);
}

double StepCosts::growth_between(int from, int to) const {
  double growth = 0;
  for (int rows = std::min(from, to); rows < std::max(from, to); ++rows) growth += growth_[rows];
  return from <= to ? growth : -growth;
}

double StepCosts::seconds_for(int rows) const { return last_seconds_ * std::exp(growth_between(last_rows_, rows)); }

void StepCosts::record(int sequences, int rows, double seconds) {
  if (rows >= kMostRows || seconds <= 0) return interrupt();
  if (sequences == last_sequences_ && rows != last_rows_) {
    const double surprise = std::clamp(std::log(seconds / seconds_for(rows)), -kLargestSurprise, kLargestSurprise);
    // The surprise is shared out as growth itself falls off: with the number of rows.
    const auto [fewer, more] = std::minmax(rows, last_rows_);
    const double span = std::log(static_cast<double>(rows) / last_rows_);
    for (int at = fewer; at < more; ++at) {
      growth_[at] = std::max(0.0, growth_[at] + learning_rate_ * surprise * std::log1p(1.0 / at) / span);
    }
    learning_rate_ = std::lerp(learning_rate_, kLastLearningRate, kSettling);
  }
  growth_[rows] -= kForgetting * std::max(0.0, growth_[rows] - assumed_growth(rows));
  last_sequences_ = sequences;
  last_rows_ = rows;
  last_seconds_ = seconds;
}

}  // namespace quire::batch
