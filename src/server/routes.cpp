#include "server/routes.h"

#include "server/openai/dialect.h"
#include "server/openai/routes.h"
#include "server/ops/routes.h"
#include "server/realtime/routes.h"

namespace quire::server {
namespace {

template <void (*Start)(const ExchangePtr&)>
Prepared unprepared(Call& /*call*/) {
  return {.start = Start};
}

constexpr Route kRoutes[] = {
    {"GET", "/health", Access::open, Body::none, Queued::no, unprepared<get_health>, &kOpenAi},
    {"GET", "/ready", Access::open, Body::none, Queued::no, unprepared<get_ready>, &kOpenAi},
    {"GET", "/metrics", Access::open, Body::none, Queued::no, unprepared<get_metrics>, &kOpenAi},
    {"GET", "/admin/pool", Access::admin, Body::none, Queued::no, unprepared<get_pool>, &kOpenAi},
    {"PUT", "/admin/pool", Access::admin, Body::json, Queued::no, prepare_pool_resize, &kOpenAi},
    {"GET", "/v1/models", Access::api, Body::none, Queued::no, unprepared<list_models>, &kOpenAi},
    {"GET", "/v1/models/*", Access::api, Body::none, Queued::no, unprepared<get_model>, &kOpenAi},
    {"POST", "/tokenize", Access::api, Body::json, Queued::no, prepare_tokenize, &kOpenAi},
    {"POST", "/detokenize", Access::api, Body::json, Queued::no, prepare_detokenize, &kOpenAi},
    {"POST", "/v1/chat/completions", Access::api, Body::json, Queued::yes, prepare_chat_completion, &kOpenAi},
    {"POST", "/v1/completions", Access::api, Body::json, Queued::yes, prepare_completion, &kOpenAi},
    {"POST", "/v1/audio/transcriptions", Access::api, Body::form, Queued::yes, prepare_transcription, &kOpenAi},
    {"POST", "/v1/audio/translations", Access::api, Body::form, Queued::yes, prepare_translation, &kOpenAi},
    {"POST", "/v1/audio/speech", Access::api, Body::json, Queued::no, prepare_tts, &kOpenAi},
    {"GET", "/v1/realtime", Access::api, Body::none, Queued::no, unprepared<get_realtime>, &kRealtime},
    {"GET", "/", Access::open, Body::none, Queued::no, unprepared<get_page>, &kOpenAi},
    {"GET", "/app/*", Access::open, Body::none, Queued::no, unprepared<get_page>, &kOpenAi},
};

}  // namespace

Router make_router() { return {.routes = kRoutes, .fallback = &kOpenAi}; }

}  // namespace quire::server
