#pragma once

#include <optional>
#include <vector>

#include "batch/step_costs.h"
#include "batch/step_planner.h"

namespace quire::batch {

// Speculative decoding for one model: chooses how many guesses each sequence of a step is given, which may be none.
//
// A guess makes the step longer for everybody, and may save its own sequence a step. The planner maximises the sum of
// the logarithms of the sequences' speeds, so one sequence cannot gain much at the others' cost.
class DraftPlanner {
 public:
  struct Share {
    int count = 0;
    bool by_model = false;       // else the policy's own
    float least_confidence = 0;  // as in DraftJob
  };

  // One for each of the step's groups. Empty unless the step is all decodes, each of a group of its own.
  std::vector<Share> plan(const Step& step) const;
  void record(const Step& step, double seconds);

 private:
  StepCosts costs_;
  // Costs are learnt by comparison with a plain step, so one is taken now and then: soon at first, and then rarely.
  int steps_since_plain_ = 0;
  int most_steps_since_plain_ = 1;
  std::optional<double> draft_token_seconds_;  // of the draft model
};

}  // namespace quire::batch
