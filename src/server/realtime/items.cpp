#include "server/realtime/items.h"

#include <algorithm>

#include "server/realtime/settings.h"

namespace quire::server::realtime {

std::string Item::prompt_text() const {
  return timed_out && text.empty() ? "(The user has said nothing for a while.)" : text;
}

Json Item::describe_content() const {
  const std::string direction = role == text::Role::assistant ? "output_" : "input_";
  if (!is_audio) return {{"type", direction + "text"}, {"text", text}};
  return {{"type", direction + "audio"}, {"transcript", transcribing ? Json() : Json(text)}};
}

Json Item::describe() const {
  const Json content = status == "in_progress" && text.empty() ? Json::array() : Json::array({describe_content()});
  return {{"id", id},         {"object", "realtime.item"}, {"type", "message"},
          {"status", status}, {"role", name_of(role)},     {"content", content}};
}

void Item::truncate(double audio_end_ms) {
  // Clients count in whole milliseconds.
  std::erase_if(spoken, [&](const SpokenPart& part) { return part.end_ms >= audio_end_ms + 1; });
  text.resize(spoken.empty() ? 0 : spoken.back().text_end);
  audio_ms = audio_end_ms;
}

Item read_item(const Fields& fields, std::string* audio) {
  if (fields.text("type").value_or("message") != "message") fields.refuse("type", "must be message");
  Item item{.id = fields.text("id").value_or(random_id("item_"))};
  const std::optional<text::Role> role = text::role_named(fields.required_text("role"));
  if (item.id.empty() || item.id.size() > 64) fields.refuse("id", "must have 1 to 64 characters");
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
  if (item.text.size() > kMaxTextBytes) fields.refuse("content", "is longer than " + format_bytes(kMaxTextBytes));
  return item;
}

std::vector<text::Message> messages_of(const std::deque<Item>& items) {
  std::vector<text::Message> messages;
  for (const Item& item : items) {
    if (std::string text = item.prompt_text(); !text.empty()) messages.push_back({item.role, std::move(text)});
  }
  return messages;
}

Bytes ItemList::bytes() const {
  Bytes bytes = 0;
  for (const Item& item : items_) bytes += sizeof(Item) + item.id.size() + item.text.size();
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
  for (const Item& item : items_) bytes += item.text.size();
  std::vector<std::string> dropped;
  for (; items_.size() > kMaxItems || (bytes > kMaxTextBytes && items_.size() > 1); items_.pop_front()) {
    bytes -= items_.front().text.size();
    dropped.push_back(items_.front().id);
  }
  return dropped;
}

Json ItemList::id_before(const std::string& id) const {
  const auto found = std::ranges::find(items_, id, &Item::id);
  return found == items_.begin() || found == items_.end() ? Json() : Json(std::prev(found)->id);
}

}  // namespace quire::server::realtime
