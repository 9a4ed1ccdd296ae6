#include "server/realtime/items.h"

#include <algorithm>

#include "server/chat/tools.h"
#include "server/http/random_id.h"
#include "server/realtime/settings.h"

namespace quire::server::realtime {
namespace {

constexpr std::size_t kMaxIdBytes = 64;

std::string checked_id(const Fields& fields, std::string_view name, std::string id) {
  if (id.empty() || id.size() > kMaxIdBytes)
    fields.refuse(name, fmt::format("must have 1 to {} characters", kMaxIdBytes));
  return id;
}

void read_call_item(const Fields& fields, Item& item) {
  item.role = text::Role::assistant;
  item.call_id = checked_id(fields, "call_id", fields.text("call_id").value_or(random_id("call_")));
  item.function = fields.required_text("name");
  if (item.function.empty()) fields.refuse("name", "is empty");
  item.text = fields.required_text("arguments");
}

void read_output_item(const Fields& fields, Item& item) {
  item.role = text::Role::tool;
  item.call_id = checked_id(fields, "call_id", fields.required_text("call_id"));
  item.text = fields.required_text("output");
}

void read_message_item(const Fields& fields, Item& item, std::string* audio) {
  const std::optional<text::Role> role = text::role_named(fields.required_text("role"));
  if (!role || role == text::Role::tool) fields.refuse("role", "must be user, assistant or system");
  item.role = *role;
  const std::vector<Fields> parts = fields.objects("content");
  if (parts.empty()) fields.refuse("content", "must have at least one part");
  for (const Fields& part : parts) {
    const std::string type = part.required_text("type");
    if (!item.text.empty()) item.text += '\n';
    if (type == "input_text" || type == "output_text" || type == "text") {
      item.text += part.required_text("text");
    } else if (type != "input_audio" && type != "output_audio") {
      part.refuse("type", "must be input_text, output_text or input_audio");
    } else if (audio != nullptr && item.role == text::Role::user && part.find("audio") != nullptr) {
      if (parts.size() > 1) part.refuse("audio", "must be its item's only part");
      *audio = part.required_text("audio");
      item.is_audio = true;
    } else {
      item.text += part.required_text("transcript");
    }
  }
}

text::Message message_of(const Item& item) {
  if (item.is_call()) {
    return {.role = item.role, .tool_calls = {{item.call_id, item.function, parse_arguments(item.text)}}};
  }
  if (item.role == text::Role::tool) return {item.role, item.text, item.call_id};
  return {item.role, item.text.empty() ? "(The user has said nothing for a while.)" : item.text};
}

}  // namespace

bool Item::is_in_prompt() const {
  if (is_call()) return status == "completed";
  return !text.empty() || timed_out || role == text::Role::tool;
}

Json Item::describe_content() const {
  const std::string direction = role == text::Role::assistant ? "output_" : "input_";
  if (!is_audio) return {{"type", direction + "text"}, {"text", text}};
  return {{"type", direction + "audio"}, {"transcript", transcribing ? Json() : Json(text)}};
}

Json Item::describe() const {
  Json item{{"id", id}, {"object", "realtime.item"}, {"type", "message"}, {"status", status}};
  if (is_call()) {
    item.update({{"type", "function_call"}, {"call_id", call_id}, {"name", function}, {"arguments", text}});
  } else if (role == text::Role::tool) {
    item.update({{"type", "function_call_output"}, {"call_id", call_id}, {"output", text}});
  } else {
    item["role"] = name_of(role);
    item["content"] = status == "in_progress" && text.empty() ? Json::array() : Json::array({describe_content()});
  }
  return item;
}

void Item::truncate(double audio_end_ms) {
  // Clients count in whole milliseconds.
  std::erase_if(spoken, [&](const SpokenPart& part) { return part.end_ms >= audio_end_ms + 1; });
  text.resize(spoken.empty() ? 0 : spoken.back().text_end);
  audio_ms = audio_end_ms;
}

Item read_item(const Fields& fields, std::string* audio) {
  Item item{.id = checked_id(fields, "id", fields.text("id").value_or(random_id("item_")))};
  const std::string type = fields.text("type").value_or("message");
  const char* text_field = "content";
  if (type == "message") {
    read_message_item(fields, item, audio);
  } else if (type == "function_call") {
    read_call_item(fields, item);
    text_field = "arguments";
  } else if (type == "function_call_output") {
    read_output_item(fields, item);
    text_field = "output";
  } else {
    fields.refuse("type", "must be message, function_call or function_call_output");
  }
  if (item.text_bytes() > kMaxTextBytes) fields.refuse(text_field, "is longer than " + format_bytes(kMaxTextBytes));
  return item;
}

std::vector<text::Message> messages_of(const std::deque<Item>& items) {
  std::vector<text::Message> messages;
  for (const Item& item : items) {
    if (item.is_in_prompt()) messages.push_back(message_of(item));
  }
  return messages;
}

void check_output_has_call(const Item& item, const Fields& fields, const std::deque<Item>& items) {
  const auto is_its_call = [&](const Item& other) {
    return other.is_call() && other.is_in_prompt() && other.call_id == item.call_id;
  };
  if (item.role == text::Role::tool && std::ranges::none_of(items, is_its_call)) {
    fields.refuse("call_id", "names no completed function_call before this item");
  }
}

Bytes ItemList::bytes() const {
  Bytes bytes = 0;
  for (const Item& item : items_) bytes += sizeof(Item) + item.id.size() + item.text_bytes();
  return bytes;
}

Item* ItemList::find(const std::string& id) {
  const auto found = std::ranges::find(items_, id, &Item::id);
  return found == items_.end() ? nullptr : &*found;
}

Item& ItemList::named_in(const Fields& event) {
  Item* item = find(event.required_text("item_id"));
  if (item == nullptr) event.refuse("item_id", "names no item of this conversation");
  return *item;
}

void ItemList::insert(Item item, const std::optional<std::string>& previous_id) {
  if (find(item.id) != nullptr) throw Error(Fault::invalid, "an item with this id exists already", "item.id");
  auto place = previous_id == "root" ? items_.begin() : items_.end();
  if (previous_id && *previous_id != "root") {
    place = std::ranges::find(items_, *previous_id, &Item::id);
    if (place == items_.end()) throw Error(Fault::invalid, "'previous_item_id' names no item", "previous_item_id");
    ++place;
  }
  items_.insert(place, std::move(item));
}

void ItemList::erase(const std::string& id) {
  const auto found = std::ranges::find(items_, id, &Item::id);
  if (found != items_.end()) items_.erase(found);
}

std::vector<std::string> ItemList::trim() {
  Bytes bytes = 0;
  for (const Item& item : items_) bytes += item.text_bytes();
  std::vector<std::string> dropped;
  for (; items_.size() > kMaxItems || (bytes > kMaxTextBytes && items_.size() > 1); items_.pop_front()) {
    bytes -= items_.front().text_bytes();
    dropped.push_back(items_.front().id);
  }
  return dropped;
}

Json ItemList::id_before(const std::string& id) const {
  const auto found = std::ranges::find(items_, id, &Item::id);
  return found == items_.begin() || found == items_.end() ? Json() : Json(std::prev(found)->id);
}

}  // namespace quire::server::realtime
