#include "server/routes.h"

namespace quire::server {

std::span<const Route> routes() {
  static constexpr Route kRoutes[] = {
      {"GET", "/health", Access::open, Body::none, Queue::no, get_health},
      {"GET", "/ready", Access::open, Body::none, Queue::no, get_ready},
      {"GET", "/metrics", Access::open, Body::none, Queue::no, get_metrics},
      {"GET", "/admin/pool", Access::admin, Body::none, Queue::no, get_pool},
      {"PUT", "/admin/pool", Access::admin, Body::json, Queue::no, put_pool},
      {"GET", "/v1/models", Access::api, Body::none, Queue::no, list_models},
      {"GET", "/v1/models/*", Access::api, Body::none, Queue::no, get_model},
      {"POST", "/tokenize", Access::api, Body::json, Queue::no, post_tokenize},
      {"POST", "/detokenize", Access::api, Body::json, Queue::no, post_detokenize},
      {"POST", "/v1/chat/completions", Access::api, Body::json, Queue::yes, post_chat_completion},
      {"POST", "/v1/completions", Access::api, Body::json, Queue::yes, post_completion},
      {"POST", "/v1/audio/transcriptions", Access::api, Body::form, Queue::yes, post_transcription},
      {"POST", "/v1/audio/translations", Access::api, Body::form, Queue::yes, post_translation},
      {"POST", "/v1/audio/speech", Access::api, Body::json, Queue::no, post_speech},
      {"GET", "/v1/realtime", Access::api, Body::none, Queue::no, get_realtime},
      {"GET", "/", Access::open, Body::none, Queue::no, get_page},
      {"GET", "/app/*", Access::open, Body::none, Queue::no, get_page},
  };
  return kRoutes;
}

}  // namespace quire::server
