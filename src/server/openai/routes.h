#pragma once

#include "runtime/service.h"
#include "server/http/call.h"

namespace quire::server {

std::vector<Route> openai_routes();

void list_models(const ExchangePtr& exchange);
void get_model(const ExchangePtr& exchange);

Prepared prepare_tokenize(Call& call);
Prepared prepare_detokenize(Call& call);
Prepared prepare_chat_completion(Call& call);
Prepared prepare_completion(Call& call);
Prepared prepare_embeddings(Call& call);
Prepared prepare_rerank(Call& call);
Prepared prepare_transcription(Call& call);
Prepared prepare_translation(Call& call);
Prepared prepare_tts(Call& call);

}  // namespace quire::server
