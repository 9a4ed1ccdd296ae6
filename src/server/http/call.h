#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "base/ledger.h"
#include "base/reserver.h"
#include "runtime/registry/model_use.h"
#include "server/body/intake.h"
#include "server/http/exchange.h"
#include "server/http/route.h"

namespace quire::server {

// A request as a route's `prepare` sees it. Nothing here can answer it or start work, so a preparation that must wait
// for memory or for a model is simply dropped, and made again when that is there.
class Call {
 public:
  using ModelObserver = std::function<void(const runtime::ServedModel&)>;

  Call(const App& app, const RequestHead& head, int tenant, const BodyIntake& body,
       std::shared_ptr<const batch::Request> engine_request, Lease& lease, std::shared_ptr<runtime::ModelUse> use,
       ModelObserver on_model)
      : app_(app),
        head_(head),
        tenant_(tenant),
        body_(body),
        engine_request_(std::move(engine_request)),
        lease_(lease),
        use_(std::move(use)),
        on_model_(std::move(on_model)) {}

  const App& app() const { return app_; }
  const runtime::Service& service() const { return *app_.service; }
  const tasks::TtsEngine& tts() const { return *app_.tts; }
  const RequestHead& head() const { return head_; }
  // As Exchange::tenant().
  int tenant() const { return tenant_; }
  // With Queued::yes: its place in the engine, which knows the budget under which it was accepted.
  const batch::Request& engine_request() const { return *engine_request_; }

  // With Body::json: the object that was sent.
  Json json();
  bool has_body() const { return body_.size() > 0; }
  // With Body::form.
  Form form() const { return body_.form(); }

  // The model of that name, as Service::find() has it. It stays loaded while anybody has the exchange that `start` is
  // given. Throws `busy` when it must be waited for.
  template <typename Model>
  const Model& model(std::string_view name) {
    return static_cast<const Model&>(model(name, Model::kKind));
  }
  const runtime::ServedModel& model(std::string_view name, std::optional<runtime::ModelKind> kind);
  // What its largest group takes of the KV pool, as in ListedModel::claim_for(). Otherwise a request that takes a place
  // in the queue claims its model's whole context.
  void claim_kv(int prompt, int reply, int width = 1) { claim_ = use_->listed().claim_for(prompt, reply, width); }
  // After `prepare`. Throws `busy` when the pool cannot be promised that now.
  void confirm_claim(Bytes cost);

  // For the metrics and the log line, even if the request is then refused.
  void set_model(const runtime::ServedModel& model) const { on_model_(model); }

  // Before preparing takes memory that the body's size does not foretell. Throws `too_large` when the bytes could never
  // be free, and `busy` when they are not free now.
  void reserve(Bytes bytes);
  Reserver reserver() { return std::bind_front(&Call::reserve, this); }
  // Says that what was reserved so far is free again, or is part of the cost.
  void release_reserved() { reserved_ = 0; }
  // The most that may still be reserved, the cost included.
  Bytes room() const;

  // The most that was reserved at once, and whether the last reservation was not free.
  Bytes peak() const { return peak_; }
  bool must_wait() const { return must_wait_; }
  // Null if it has asked for no model.
  const std::shared_ptr<runtime::ModelUse>& use() const { return use_; }
  bool awaits_model() const { return awaits_model_; }

 private:
  [[noreturn]] void await_model();

  const App& app_;
  const RequestHead& head_;
  const int tenant_;
  const BodyIntake& body_;
  const std::shared_ptr<const batch::Request> engine_request_;
  Lease& lease_;
  std::shared_ptr<runtime::ModelUse> use_;
  const ModelObserver on_model_;
  std::optional<runtime::KvClaim> claim_;
  bool awaits_model_ = false;
  Bytes reserved_ = 0;
  Bytes peak_ = 0;
  bool must_wait_ = false;
};

// The answer of a route that does all its work while it prepares.
Prepared json_answer(std::string json);

}  // namespace quire::server
