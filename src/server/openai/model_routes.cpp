#include <nlohmann/json.hpp>

#include "server/openai/routes.h"
#include "server/ops/model_entry.h"

namespace quire::server {
namespace {

// Anthropic's API has the same route, and its clients tell themselves by a header.
Json entry_for(const Exchange& exchange, const runtime::ListedModelPtr& model, std::string_view id) {
  Json entry = model_entry(exchange.service(), model, id);
  if (!exchange.head().header("anthropic-version")) return entry;
  entry["type"] = "model";
  entry["display_name"] = id;
  entry["created_at"] = "1970-01-01T00:00:00Z";  // its way to say that the date of release is unknown
  entry["lifecycle"] = "active";
  entry["max_input_tokens"] = entry["max_model_len"].get<int>();
  return entry;
}

}  // namespace

void list_models(const ExchangePtr& exchange) {
  Json body;
  body["object"] = "list";
  Json& data = body["data"] = Json::array();
  const runtime::ListedModels models = exchange->service().offered();
  for (const runtime::ListedModelPtr& model : models) data.push_back(entry_for(*exchange, model, model->name()));
  for (const runtime::ListedModelPtr& model : models) {
    for (const std::string& alias : model->choice.aliases) data.push_back(entry_for(*exchange, model, alias));
  }
  exchange->reply_json(body);
}

void get_model(const ExchangePtr& exchange) {
  const std::string id = exchange->head().path.substr(std::string_view("/v1/models/").size());
  if (id.empty()) return list_models(exchange);
  exchange->reply_json(entry_for(*exchange, exchange->service().find(id, std::nullopt), id));
}

}  // namespace quire::server
