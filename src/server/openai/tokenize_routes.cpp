#include "server/openai/routes.h"
#include "server/openai/text_request.h"

namespace quire::server {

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
    tokens = call.model(name, std::nullopt).tokenizer.encode(fields.required_text("prompt"), options);
  }
  return json_answer(fmt::format(R"({{"tokens":{},"count":{}}})", json_array(tokens), tokens.size()));
}

Prepared prepare_detokenize(Call& call) {
  const Json body = call.json();
  const Fields fields(body);
  const runtime::ServedModel& model = call.model(fields.text("model").value_or(""), std::nullopt);
  const Tokens tokens = read_token_ids(fields, "tokens", fields.required("tokens"), model);
  call.reserve(decoding_bytes(model, tokens));
  const std::string prompt = model.tokenizer.decode(tokens, /*keep_special=*/true);
  return json_answer(fmt::format(R"({{"prompt":{}}})", json_string(prompt)));
}

}  // namespace quire::server
