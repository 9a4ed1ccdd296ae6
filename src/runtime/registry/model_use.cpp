#include "runtime/registry/model_use.h"

#include "runtime/registry/model_registry.h"

namespace quire::runtime {

ModelUse::ModelUse(std::shared_ptr<ModelRegistry> registry, ListedModelPtr listed, KvClaim claim, bool pins)
    : registry_(std::move(registry)), listed_(std::move(listed)), ticket_(registry_->open_use(*listed_, claim, pins)) {}

ModelUse::~ModelUse() {
  served_.reset();
  registry_->close_use(ticket_);
}

const ServedModel* ModelUse::try_begin() {
  served_ = registry_->try_begin(ticket_, listed_->index);
  return served_.get();
}

bool ModelUse::try_claim(KvClaim claim) {
  if (!registry_->try_claim(ticket_, claim)) served_.reset();
  return served_ != nullptr;
}

void ModelUse::wait(Ready ready) { registry_->wait(ticket_, std::move(ready)); }

}  // namespace quire::runtime
