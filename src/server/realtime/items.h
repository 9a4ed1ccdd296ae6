#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "server/body/fields.h"
#include "text/chat/message.h"

namespace quire::server::realtime {

inline constexpr std::size_t kMaxItems = 1024;

// One message of the conversation, a function's call or its output. Audio is not kept.
struct Item {
  struct SpokenPart {
    double end_ms;         // of a sentence's audio
    std::size_t text_end;  // in bytes
  };

  std::string id;
  text::Role role;  // a call is the assistant's, and its output the tool's
  bool is_audio = false;
  std::string text;      // or the transcript, a call's arguments, or its output
  std::string call_id;   // of a call or its output
  std::string function;  // that a call names
  std::string status = "completed";
  bool transcribing = false;
  bool timed_out = false;        // it was committed because the user said nothing
  std::optional<Error> unheard;  // why its transcription failed
  std::vector<SpokenPart> spoken;
  double audio_ms = 0;

  bool is_call() const { return !function.empty(); }
  // Of all that a client may fill.
  Bytes text_bytes() const { return text.size() + call_id.size() + function.size(); }
  // The chat model reads neither a message with no words nor a call that was cut short.
  bool is_in_prompt() const;
  Json describe_content() const;
  Json describe() const;
  // Keeps the sentences that had been played to their end.
  void truncate(double audio_end_ms);
};

// The base64 of a client's `input_audio` part goes to `audio`, and is refused where that is null.
Item read_item(const Fields& fields, std::string* audio);

// One for each item that is in the prompt.
std::vector<text::Message> messages_of(const std::deque<Item>& items);
// Refuses `item`, which was read from `fields`, if it is the output of no whole call among `items`.
void check_output_has_call(const Item& item, const Fields& fields, const std::deque<Item>& items);

class ItemList {
 public:
  const std::deque<Item>& items() const { return items_; }
  // The memory that the items take.
  Bytes bytes() const;
  Item* find(const std::string& id);
  // By the event's `item_id`. Throws when there is none.
  Item& named_in(const Fields& event);

  // After the item `previous_id`, first for "root", and last without one.
  void insert(Item item, const std::optional<std::string>& previous_id = std::nullopt);
  void erase(const std::string& id);
  // Drops the oldest items beyond the limits, and returns their ids.
  std::vector<std::string> trim();

  // Null for the first item.
  Json id_before(const std::string& id) const;

 private:
  std::deque<Item> items_;
};

}  // namespace quire::server::realtime
