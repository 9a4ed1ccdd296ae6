#include "server/openai/routes.h"
#include "server/openai/text_request.h"

namespace quire::server {
namespace {

const runtime::ServedModel& tokenizing_model(Call& call, const std::string& name) {
  const runtime::ServedModel& model = call.model(name, std::nullopt);
  if (model.kind == runtime::ModelKind::voice)
    throw Error(Fault::invalid, fmt::format("{} is a voice model, and has no tokenizer", model.name), "model");
  return model;
}

}  // namespace

Prepared prepare_tokenize(Call& call) {
  const Json body = call.json();
  const Fields fields(body);
  const std::string name = fields.text("model").value_or("");
  Tokens tokens;
  if (fields.find("messages") != nullptr) {
    if (fields.find("prompt") != nullptr) fields.refuse("prompt", "cannot be sent beside 'messages'");
    tokens = read_chat_prompt(call, fields, call.model<runtime::TextModel>(name)).tokens;
  } else {
    const text::Tokenizer::Options options{.add_special = fields.boolean("add_special_tokens").value_or(true)};
    tokens = tokenizing_model(call, name).tokenizer.encode(fields.required_text("prompt"), options);
  }
  return json_answer(fmt::format(R"({{"tokens":{},"count":{}}})", json_array(tokens), tokens.size()));
}

Prepared prepare_detokenize(Call& call) {
  const Json body = call.json();
  const Fields fields(body);
  const std::string name = fields.text("model").value_or("");
  const runtime::ServedModel& model = tokenizing_model(call, name);
  const Tokens tokens = read_token_ids(fields, "tokens", fields.required("tokens"), model);
  call.reserve(decoding_bytes(model, tokens));
  const std::string prompt = model.tokenizer.decode(tokens, /*keep_special=*/true);
  return json_answer(fmt::format(R"({{"prompt":{}}})", json_string(prompt)));
}

}  // namespace quire::server
