#include "server/body/fields.h"
#include "server/ops/model_entry.h"
#include "server/ops/routes.h"

// A load or an unload goes on if the client leaves.
namespace quire::server {
namespace {

runtime::ListedModelPtr model_in_path(const Call& call) {
  return call.service().find_loadable(call.head().path.substr(std::string_view("/admin/models/").size()));
}

// The registry's thread must not write a reply.
void answer_with_entry(const ExchangePtr& exchange, const runtime::ListedModelPtr& model,
                       const std::optional<Error>& failure) {
  exchange->post([exchange, failure, entry = model_entry(exchange->service(), model, model->name())] {
    if (failure) throw Error(*failure);
    exchange->reply_json(entry);
  });
}

}  // namespace

void list_loadable_models(const ExchangePtr& exchange) {
  Json data = Json::array();
  for (const runtime::ListedModelPtr& model : exchange->service().loadable()) {
    data.push_back(model_entry(exchange->service(), model, model->name()));
  }
  exchange->reply_json({{"object", "list"}, {"data", data}, {"on_demand", exchange->service().loads_on_demand()}});
}

Prepared prepare_model_load(Call& call) {
  const Json body = call.has_body() ? call.json() : Json::object();
  const std::optional<bool> pinned = Fields(body).boolean("pinned");
  return {.start = [model = model_in_path(call), pinned](const ExchangePtr& exchange) {
    const std::shared_ptr<runtime::ModelUse> use = exchange->service().load(model, pinned);
    use->wait(
        [exchange, model, use](const std::optional<Error>& failure) { answer_with_entry(exchange, model, failure); });
  }};
}

Prepared prepare_model_unload(Call& call) {
  return {.start = [model = model_in_path(call)](const ExchangePtr& exchange) {
    exchange->service().unload(*model, [exchange, model] { answer_with_entry(exchange, model, std::nullopt); });
  }};
}

}  // namespace quire::server
