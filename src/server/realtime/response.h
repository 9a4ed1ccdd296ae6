#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "server/body/spool.h"
#include "server/http/random_id.h"
#include "server/realtime/channel.h"
#include "server/realtime/settings.h"
#include "tasks/voice/turn_memory.h"

namespace quire::server::realtime {

// One response, from response.created to response.done. Its owner lets go of it when `done` is called.
class Response : public std::enable_shared_from_this<Response> {
 public:
  // Reads response.create's `response`, if any, over the session's settings, and sends response.created.
  Response(ExchangePtr exchange, std::shared_ptr<Channel> channel, ItemList& conversation,
           const SessionSettings& session, const std::optional<Fields>& fields, std::function<void()> done);

  const std::string& id() const { return id_; }
  const std::string& item_id() const { return item_.id; }
  bool started() const { return started_; }
  bool joins_conversation() const { return joins_conversation_; }
  double audio_ms() const { return item_.audio_ms; }

  // Once the user's audio has been transcribed. `language` is the one that they speak.
  void start(const std::string& language);
  void cancel(std::string_view reason);

 private:
  struct Sentence {
    explicit Sentence(const std::shared_ptr<Ledger>& ledger) : audio(ledger) {}

    std::string text;
    Spool audio;  // what is not yet sent, in the output format
    std::optional<Error> error;
    bool is_piece = false;  // as in TtsChunk
  };

  void read_request(const Fields& fields);
  std::vector<text::Message> messages() const;
  Bytes working_bytes() const;
  void answer();
  tasks::AnswerSink sink();
  void delete_forgotten_items();
  void open_output(const Item& item);
  void open_message();
  void add_to_call(const text::CallDelta& piece);
  void add_text(const std::string& text);
  void send_more();
  void send_sentence(Sentence& sentence);
  void finish(const tasks::AnswerSummary& summary);
  void end(const std::string& status, Json details);
  void close_outputs(bool whole);
  void close_message(bool whole);
  void close_call(bool whole);
  void close_output(const Item& item);
  std::size_t output_index(const Item& item) const;
  void send_about_call(std::string_view type, const Json& fields) const;
  void send_about_part(std::string_view type, const Json& fields) const;
  void send_output_item(std::string_view type, const Item& item) const;
  Json describe_part() const;
  Json describe(const std::string& status) const;

  const ExchangePtr exchange_;
  const std::shared_ptr<Channel> channel_;
  ItemList& conversation_;
  const std::function<void()> done_;
  const std::string id_ = random_id("resp_");
  runtime::ListedModelPtr model_;
  ResponseSettings settings_;
  const tasks::Truncation truncation_;
  bool joins_conversation_ = true;
  std::optional<std::deque<Item>> own_input_;
  Json metadata_;

  bool started_ = false;
  Item item_{.id = random_id("item_"), .role = text::Role::assistant, .status = "in_progress"};
  bool message_is_open_ = false;               // `item_` is the message, which a reply of calls alone does not have
  std::optional<Item> call_;                   // that the model is writing
  Json output_ = Json::array();                // each item as it was last described
  std::shared_ptr<tasks::TurnMemory> memory_;  // until the last sentence is synthesised
  std::unique_ptr<tasks::Answer> answer_;
  std::deque<std::shared_ptr<Sentence>> unsent_;
  bool awaiting_client_ = false;
  std::optional<tasks::AnswerSummary> summary_;
  std::optional<Error> unspoken_;  // why a sentence was not spoken
  Usage usage_;
};

}  // namespace quire::server::realtime
