#include "server/ops/model_entry.h"

#include <ctime>
#include <nlohmann/json.hpp>

namespace quire::server {
namespace {

const std::time_t kStartTime = std::time(nullptr);

}  // namespace

Json model_entry(const runtime::Service& service, const runtime::ListedModelPtr& model, std::string_view id) {
  const runtime::ModelStatus status = service.status_of(model);
  Json entry;
  entry["id"] = id;
  entry["object"] = "model";
  entry["created"] = kStartTime;
  entry["owned_by"] = "quire";
  entry["root"] = model->name();
  entry["kind"] = name_of(model->needs.kind);
  entry["max_model_len"] = status.longest_sequence;
  entry["loaded"] = status.loaded;
  entry["pinned"] = status.pinned;
  return entry;
}

}  // namespace quire::server
