#include "server/realtime/channel.h"

#include "server/http/random_id.h"
#include "server/openai/dialect.h"

namespace quire::server::realtime {

void Channel::now(const std::function<void()>& step) {
  const std::lock_guard lock(state_mutex_);
  step();
}

void Channel::later(std::function<void()> step) {
  strand_.post([self = shared_from_this(), step = std::move(step)] {
    self->now([&] {
      try {
        step();
      } catch (const std::exception& exception) {
        self->send_error(as_error(exception));
      }
    });
  });
}

void Channel::send(std::string_view type, const Json& fields) const {
  Json event{{"type", type}, {"event_id", random_id("event_")}};
  event.update(fields);
  if (socket) socket->send(to_text(event));
}

void Channel::send_error(const Error& error, const std::optional<std::string>& client_event_id) const {
  Json details = describe_error(error);
  details["event_id"] = client_event_id ? Json(*client_event_id) : Json();
  send("error", {{"error", details}});
}

void Channel::send_item(std::string_view type, const Item& item, const ItemList& conversation) const {
  send(type, {{"previous_item_id", conversation.id_before(item.id)}, {"item", item.describe()}});
}

Json describe_error(const Error& error) { return Json::parse(openai_error_body(error)).at("error"); }

}  // namespace quire::server::realtime
