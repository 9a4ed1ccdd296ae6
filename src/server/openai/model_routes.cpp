#include <nlohmann/json.hpp>

#include "server/openai/routes.h"
#include "server/ops/model_entry.h"

namespace quire::server {

void list_models(const ExchangePtr& exchange) {
  Json body;
  body["object"] = "list";
  Json& data = body["data"] = Json::array();
  const runtime::Service& service = exchange->service();
  const runtime::ListedModels models = service.offered();
  for (const runtime::ListedModelPtr& model : models) data.push_back(model_entry(service, model, model->name()));
  for (const runtime::ListedModelPtr& model : models) {
    for (const std::string& alias : model->choice.aliases) data.push_back(model_entry(service, model, alias));
  }
  exchange->reply_json(body);
}

void get_model(const ExchangePtr& exchange) {
  const std::string id = exchange->head().path.substr(std::string_view("/v1/models/").size());
  if (id.empty()) return list_models(exchange);
  exchange->reply_json(model_entry(exchange->service(), exchange->service().find(id, std::nullopt), id));
}

}  // namespace quire::server
