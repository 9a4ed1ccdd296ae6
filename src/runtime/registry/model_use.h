#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "base/error.h"
#include "runtime/registry/listed_model.h"
#include "runtime/served_model.h"

namespace quire::runtime {

class ModelRegistry;

// One request's use of a model. Once it has begun, the model stays loaded until this is destroyed, which any thread
// may do. Until then it stands in the queue for the model, and holds nothing.
class ModelUse {
 public:
  using Ready = std::function<void(const std::optional<Error>& failure)>;

  ModelUse(std::shared_ptr<ModelRegistry> registry, ListedModelPtr listed, KvClaim claim = {}, bool pins = false);
  ModelUse(const ModelUse&) = delete;
  ModelUse& operator=(const ModelUse&) = delete;
  ~ModelUse();

  const ListedModel& listed() const { return *listed_; }
  // Null if it must wait.
  const ServedModel* try_begin();
  // Once it has begun. If the pool cannot be promised that much now, the use must wait and begin again.
  bool try_claim(KvClaim claim);
  // Calls `ready` once try_begin() would succeed, or never can. That is on the registry's thread, so it must only hand
  // the news on. It may still be running when this is destroyed.
  void wait(Ready ready);

 private:
  const std::shared_ptr<ModelRegistry> registry_;
  const ListedModelPtr listed_;
  const std::uint64_t ticket_;
  std::shared_ptr<const ServedModel> served_;
};

}  // namespace quire::runtime
