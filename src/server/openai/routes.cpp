#include "server/openai/routes.h"

#include "server/openai/dialect.h"

namespace quire::server {

std::vector<Route> openai_routes() {
  return {
      {"GET", "/v1/models", Access::api, Body::none, Queued::no, unprepared<list_models>, &kOpenAi},
      {"GET", "/v1/models/*", Access::api, Body::none, Queued::no, unprepared<get_model>, &kOpenAi},
      {"POST", "/tokenize", Access::api, Body::json, Queued::no, prepare_tokenize, &kOpenAi},
      {"POST", "/detokenize", Access::api, Body::json, Queued::no, prepare_detokenize, &kOpenAi},
      {"POST", "/v1/chat/completions", Access::api, Body::json, Queued::yes, prepare_chat_completion, &kOpenAi},
      {"POST", "/v1/completions", Access::api, Body::json, Queued::yes, prepare_completion, &kOpenAi},
      {"POST", "/v1/embeddings", Access::api, Body::json, Queued::yes, prepare_embeddings, &kOpenAi},
      {"POST", "/v1/rerank", Access::api, Body::json, Queued::yes, prepare_rerank, &kOpenAi},
      {"POST", "/v2/rerank", Access::api, Body::json, Queued::yes, prepare_rerank, &kOpenAi},
      {"POST", "/rerank", Access::api, Body::json, Queued::yes, prepare_rerank, &kOpenAi},
      {"POST", "/v1/audio/transcriptions", Access::api, Body::form, Queued::yes, prepare_transcription, &kOpenAi},
      {"POST", "/v1/audio/translations", Access::api, Body::form, Queued::yes, prepare_translation, &kOpenAi},
      {"POST", "/v1/audio/speech", Access::api, Body::json, Queued::no, prepare_tts, &kOpenAi},
  };
}

}  // namespace quire::server
