#pragma once

#include <deque>
#include <memory>

#include "batch/fakes.h"
#include "batch/scheduler.h"

namespace quire::batch {

// Drives a scheduler as the engine does, on this thread and with a clock that only steps advance.
class Rig {
 public:
  Rig(const std::vector<ModelTraits>& all_traits, const EngineOptions& options, const BlockIndex* disk = nullptr)
      : scheduler(load(all_traits), options, disk) {}

  std::shared_ptr<CheckingPolicy> add(Work work, int decisions,
                                      std::shared_ptr<RequestState> request = std::make_shared<RequestState>(),
                                      std::optional<unsigned> seed = {}) {
    const bool window = traits_[work.model].cache.cross_blocks > 0;
    if (work.max_length == 0) work.max_length = static_cast<int>(work.prompt.size()) + decisions;
    auto policy = std::make_shared<CheckingPolicy>(work, window ? ++clips_ : work.model, decisions, seed);
    work.policy = policy;
    scheduler.check(work, scheduler.pool().budget());
    scheduler.add(std::move(work), std::move(request));
    return policy;
  }

  // False when there is nothing to run.
  bool step() {
    scheduler.plan(plan);
    for (const auto& [group, ending] : plan.ended) group->work.policy->finish(ending);
    if (!plan.has_step) return false;
    if (during_step) during_step();
    for (const BlockCopy& copy : plan.copies) runners_[copy.owner->work.model].store.copy(copy.from, copy.to);
    plan.step.draft_on(runners_[plan.step.model]);
    plan.step.run_on(runners_[plan.step.model]);
    const double seconds =
        plan.step.slice ? plan.step.slice->count * stage_seconds : weights_seconds + tokens() * token_seconds;
    now += seconds;
    scheduler.commit(plan.step, seconds);
    for (Group* group : plan.step.groups) {
      if (group->awaits_decision()) scheduler.apply_decision(*group, group->work.policy->decide());
    }
    return true;
  }

  void drain() {
    while (step()) {
    }
  }

  // In the last step.
  int tokens() const {
    int total = 0;
    for (const Chunk& chunk : plan.step.chunks) total += static_cast<int>(chunk.tokens.size());
    return total;
  }

 private:
  std::vector<EngineModel> load(const std::vector<ModelTraits>& all_traits) {
    traits_ = all_traits;
    std::vector<EngineModel> models;
    models.reserve(all_traits.size());
    for (const ModelTraits& traits : all_traits)
      models.push_back(runners_.emplace_back(traits).engine_model(std::to_string(models.size())));
    return models;
  }

  std::vector<ModelTraits> traits_;
  std::deque<HashingRunner> runners_;
  State clips_ = 100;

 public:
  Scheduler scheduler;
  Plan plan;
  double now = 0;
  double weights_seconds = 0.003;
  double token_seconds = 0.001;
  double stage_seconds = 0.01;
  std::function<void()> during_step;
};

}  // namespace quire::batch
