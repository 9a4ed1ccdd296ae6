#pragma once

#include "runtime/service.h"
#include "server/http/call.h"

namespace quire::server {

std::vector<Route> openai_routes();

// An empty name is the first text model, or else the first of all.
const runtime::ServedModel& model_of_any_kind(const runtime::Service& service, std::string_view name);

void list_models(const ExchangePtr& exchange);
void get_model(const ExchangePtr& exchange);

Prepared prepare_tokenize(Call& call);
Prepared prepare_detokenize(Call& call);
Prepared prepare_chat_completion(Call& call);
Prepared prepare_completion(Call& call);
Prepared prepare_transcription(Call& call);
Prepared prepare_translation(Call& call);
Prepared prepare_tts(Call& call);

}  // namespace quire::server
