#include <algorithm>
#include <ctime>

#include "runtime/openai_model_names.h"
#include "runtime/service.h"
#include "server/openai/text_request.h"
#include "server/routes.h"

namespace quire::server {
namespace {

const std::time_t kStartTime = std::time(nullptr);

Json model_entry(runtime::Service& service, const runtime::ServedModel& model, std::string_view id) {
  Json entry;
  entry["id"] = id;
  entry["object"] = "model";
  entry["created"] = kStartTime;
  entry["owned_by"] = "quire";
  entry["kind"] = model.kind == runtime::ModelKind::text ? "text" : "speech";
  entry["max_model_len"] = service.engine().longest_sequence(model.index);
  return entry;
}

// Of either kind: each has a tokenizer. No name is the first text model, or else the first of all.
const runtime::ServedModel& model_of_any_kind(const runtime::Service& service, std::string_view name) {
  for (const runtime::ServedModel& model : service.models()) {
    if (model.answers_to(name)) return model;
  }
  const bool has_text = std::ranges::count(service.models(), runtime::ModelKind::text, &runtime::ServedModel::kind) > 0;
  return service.model(name, has_text && !runtime::is_openai_recognition_name(name) ? runtime::ModelKind::text
                                                                                    : runtime::ModelKind::asr);
}

Prepared ready_reply(std::string json) {
  return {
      .start = [json = std::move(json)](const ExchangePtr& exchange) { exchange->reply("application/json", json); }};
}

}  // namespace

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

Prepared prepare_tokenize(Call& call) {
  const Json body = call.json();
  const Fields fields(body);
  const std::string name = fields.text("model").value_or("");
  Tokens tokens;
  if (fields.find("messages") != nullptr) {
    if (fields.find("prompt") != nullptr) fields.refuse("prompt", "cannot be sent beside 'messages'");
    tokens = read_chat_prompt(call, fields, call.service().model(name, runtime::ModelKind::text)).tokens;
  } else {
    const text::Tokenizer::Options options{.add_special = fields.boolean("add_special_tokens").value_or(true)};
    tokens = model_of_any_kind(call.service(), name).tokenizer.encode(fields.required_text("prompt"), options);
  }
  return ready_reply(fmt::format(R"({{"tokens":{},"count":{}}})", json_array(tokens), tokens.size()));
}

Prepared prepare_detokenize(Call& call) {
  const Json body = call.json();
  const Fields fields(body);
  const runtime::ServedModel& model = model_of_any_kind(call.service(), fields.text("model").value_or(""));
  const Tokens tokens = read_token_ids(fields, "tokens", fields.required("tokens"), model);
  call.reserve(decoding_bytes(model, tokens));
  const std::string prompt = model.tokenizer.decode(tokens, /*keep_special=*/true);
  return ready_reply(fmt::format(R"({{"prompt":{}}})", json_string(prompt)));
}

}  // namespace quire::server
