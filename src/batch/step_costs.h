#pragma once

#include <array>

namespace quire::batch {

// How the time of one model's decoding step grows with its rows. A few rows cost little more than one, since all wait
// for the same weights, and many cost in proportion. Where that turns depends on the machine, so it is measured.
class StepCosts {
 public:
  static constexpr int kMostRows = 128;

  StepCosts();

  // The logarithm of how many times longer a step is with `rows` + 1 rows than with `rows`.
  double growth_after(int rows) const { return growth_[rows]; }
  // For a step like the last one, but of `rows` rows. It is 0 before the first.
  double seconds_for(int rows) const;

  // Learns only from steps that follow one another with the same sequences, since the contexts' lengths and the
  // machine's load then cancel out.
  void record(int sequences, int rows, double seconds);
  // For a step of another kind.
  void interrupt() { last_sequences_ = 0; }

 private:
  double growth_between(int from, int to) const;

  std::array<double, kMostRows> growth_{};
  double learning_rate_ = 1;
  int last_sequences_ = 0;
  int last_rows_ = 1;
  double last_seconds_ = 0;
};

}  // namespace quire::batch
