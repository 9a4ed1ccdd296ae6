#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "batch/engine.h"
#include "runtime/registry/layout.h"
#include "runtime/registry/listed_model.h"

namespace quire::runtime {

// The memory plan and the KV budget, for whichever models are in memory. Models are known by their numbers.
class ModelBudget final : public ModelSizes {
 public:
  ModelBudget(MemoryPlan plan, KvBudget budget) : plan_(std::move(plan)), budget_(budget) {}

  // Gives or replaces the sizes of a model. The other functions know only the models that were described.
  void describe(ListedModelPtr model) { models_[model->index] = std::move(model); }
  const ListedModelPtr& described(int model) const { return models_.at(model); }
  // Refuses `none` under a limit.
  void set(KvBudget budget);

  MemoryPlan plan_for(std::span<const int> models) const;
  Bytes room_beside(std::span<const int> models) const override;
  Bytes least_pool(int model) const override;
  Bytes loading_bytes(int model) const override;
  Bytes most_paused_leases() const override { return plan_.requests_account() / 4; }

  // The pool's cap while `resident` are in memory. If all are pinned, it is what a start with those would give.
  PoolCap cap_beside(std::span<const int> resident, std::span<const int> pinned) const;
  // The cap once every other unpinned model has left, whether or not this one is resident now.
  std::optional<Bytes> reach_of(int model, std::vector<int> pinned) const;
  // `held_back` is for a model that is being loaded.
  std::map<int, batch::ModelBounds> bounds_of(std::span<const int> resident, const std::vector<int>& pinned,
                                              Bytes held_back) const;
  // Why the model can never be loaded beside the pinned ones, with the figures.
  std::string refusal_of(int model, std::vector<int> pinned) const;

 private:
  const MemoryPlan plan_;
  KvBudget budget_;
  std::map<int, ListedModelPtr> models_;
};

}  // namespace quire::runtime
