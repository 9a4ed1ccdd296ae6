#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>

#include "runtime/openai_model_names.h"
#include "runtime/service.h"
#include "server/openai/routes.h"

namespace quire::server {
namespace {

const std::time_t kStartTime = std::time(nullptr);

Json model_entry(runtime::Service& service, const runtime::ServedModel& model, std::string_view id) {
  Json entry;
  entry["id"] = id;
  entry["object"] = "model";
  entry["created"] = kStartTime;
  entry["owned_by"] = "quire";
  entry["kind"] = name_of(model.kind);
  entry["max_model_len"] = service.engine().longest_sequence(model.index);
  return entry;
}

}  // namespace

const runtime::ServedModel& model_of_any_kind(const runtime::Service& service, std::string_view name) {
  for (const runtime::ServedModel& model : service.models()) {
    if (model.answers_to(name)) return model;
  }
  const bool has_text = std::ranges::count(service.models(), runtime::ModelKind::text, &runtime::ServedModel::kind) > 0;
  return service.model(name, has_text && !runtime::is_openai_recognition_name(name) ? runtime::ModelKind::text
                                                                                    : runtime::ModelKind::asr);
}

void list_models(const ExchangePtr& exchange) {
  Json body;
  body["object"] = "list";
  Json& data = body["data"] = Json::array();
  runtime::Service& service = exchange->service();
  for (const runtime::ServedModel& model : service.models()) data.push_back(model_entry(service, model, model.name));
  for (const runtime::ServedModel& model : service.models()) {
    for (const std::string& alias : model.aliases) data.push_back(model_entry(service, model, alias));
  }
  exchange->reply_json(body);
}

void get_model(const ExchangePtr& exchange) {
  const std::string id = exchange->head().path.substr(std::string_view("/v1/models/").size());
  if (id.empty()) return list_models(exchange);
  exchange->reply_json(model_entry(exchange->service(), model_of_any_kind(exchange->service(), id), id));
}

}  // namespace quire::server
