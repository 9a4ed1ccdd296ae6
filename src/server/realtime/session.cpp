#include "server/realtime/session.h"

#include <algorithm>
#include <atomic>
#include <map>

#include "audio/codec/headerless.h"
#include "server/app.h"
#include "server/body/base64.h"
#include "server/http/random_id.h"
#include "server/limits.h"
#include "server/realtime/input.h"
#include "server/realtime/item_transcript.h"
#include "server/realtime/response.h"

namespace quire::server::realtime {
namespace {

constexpr Bytes kUsualMessageBytes = 32 * kKiB;  // a session always has room for one
constexpr Bytes kMaxMessageBytes = 21 * kMiB;    // the API's 15 MiB of audio, as base64
constexpr int kMessageCopies = 4;  // its text, the parser's two buffers, and the tree or the decoded audio
constexpr Bytes kIdleSessionBytes = kMessageCopies * kUsualMessageBytes + kOwnUnsentBytes;
constexpr int kBytesPerHeldSample = 4;  // as it came, and its copy while a turn is committed
constexpr std::size_t kMaxQuestions = 256;
// It leaves room in an item for the text of a full buffer.
constexpr Bytes kMaxLiveTextBytes = kMaxTextBytes / 4 * 3;

class Session : public WebSocketSession, public std::enable_shared_from_this<Session> {
 public:
  explicit Session(const ExchangePtr& exchange)
      : exchange_(exchange),
        channel_(std::make_shared<Channel>(exchange->service())),
        settings_(exchange->head(), exchange->service()),
        state_lease_(exchange->app().ledger, Account::clients),
        message_lease_(exchange->app().ledger, Account::clients),
        kept_for_connections_(kept_for_connections(*exchange->app().ledger)),
        input_(exchange->service().vad_model()) {
    make_room_for(0, "another Realtime session");
    input_.configure(settings_.input_format, settings_.turn_detection);
  }

  // Nothing else can be running yet, so the I/O thread does not wait here.
  void on_open(std::shared_ptr<WebSocket> socket) override {
    channel_->now([&] {
      channel_->socket = std::move(socket);
      channel_->send("session.created", {{"session", settings_.describe(id_)}});
    });
  }

  bool make_room(Bytes message_bytes) override {
    if (message_bytes > kMaxMessageBytes) {
      message_refusal_ =
          Error(Fault::too_large, "the event was dropped: it is larger than " + format_bytes(kMaxMessageBytes));
    } else if (message_bytes > kUsualMessageBytes &&
               !message_lease_.try_resize(kMessageCopies * (message_bytes - kUsualMessageBytes),
                                          kept_for_connections_)) {
      message_refusal_ =
          Error(Fault::busy,
                "the event was dropped: the server has no memory free for one so large; send audio in smaller pieces");
    }
    if (message_refusal_) message_lease_.release();
    return !message_refusal_;
  }

  void on_message(std::string text) override {
    channel_->now([&] {
      std::optional<std::string> event_id;
      try {
        if (const auto refusal = std::exchange(message_refusal_, std::nullopt)) throw Error(*refusal);
        const Json event = parse_request_json(std::exchange(text, {}));
        const Fields fields(event);
        if (const auto given = fields.text("event_id")) event_id = given->substr(0, 512);
        handle(fields);
      } catch (const std::exception& exception) {
        channel_->send_error(as_error(exception), event_id);
      }
      message_lease_.release();
      advance();
    });
  }

  void on_close() override {
    channel_->later([self = shared_from_this()] {
      self->channel_->socket.reset();
      self->closed_ = true;
      self->live_.reset();
      self->questions_.clear();
      if (self->response_) self->response_->cancel("client_cancelled");
    });
  }

  bool busy() const override { return busy_; }

 private:
  // Audio that awaits transcription.
  struct Question {
    std::string item_id;
    audio::Clip audio;
    bool wants_response;
    bool timed_out = false;  // and so is answered even if it holds no words
    // From its first delta, or else from its turn to be heard. `audio` is what this has not yet been given.
    std::unique_ptr<ItemTranscript> transcript;
    bool is_finishing = false;
  };

  void handle(const Fields& event) {
    static const std::map<std::string, void (Session::*)(const Fields&)> kHandlers{
        {"session.update", &Session::update_session},
        {"input_audio_buffer.append", &Session::append_audio},
        {"input_audio_buffer.commit", &Session::commit_audio},
        {"input_audio_buffer.clear", &Session::clear_audio},
        {"conversation.item.create", &Session::create_item},
        {"conversation.item.retrieve", &Session::retrieve_item},
        {"conversation.item.truncate", &Session::truncate_item},
        {"conversation.item.delete", &Session::delete_item},
        {"response.create", &Session::create_response},
        {"response.cancel", &Session::cancel_response},
    };
    const auto handler = kHandlers.find(event.required_text("type"));
    if (handler == kHandlers.end()) event.refuse("type", "is not an event of the Realtime API that this server takes");
    (this->*handler->second)(event);
  }

  void update_session(const Fields& event) {
    SessionSettings updated = settings_;
    updated.update(event.required_object("session"), exchange_->service(), *exchange_->app().tts);
    make_room_for(updated.text_bytes(), "these settings");
    if (updated.input_format != settings_.input_format) abandon_live_text();
    forget_unsent_live_text();
    settings_ = std::move(updated);
    input_.configure(settings_.input_format, settings_.turn_detection);
    channel_->send("session.updated", {{"session", settings_.describe(id_)}});
  }

  // Decodes audio that is about to be held, if there is room for it.
  std::string admit_audio(const std::string& base64) {
    if (!settings_.asr_model)
      reject("this server has no speech model to hear audio with, or the session must name one");
    std::optional<std::string> bytes = from_base64(base64);
    if (!bytes) throw Error(Fault::invalid, "'audio' is not base64", "audio");
    const AudioFormat format = settings_.input_format;
    const std::size_t added = bytes->size() / format.sample_bytes();
    const std::size_t samples = held_samples() + added;
    if (std::cmp_greater(samples, kMaxBufferSeconds * format.rate()) || questions_.size() >= kMaxQuestions) {
      throw Error(Fault::too_large,
                  fmt::format("this audio was not added: at most {} s, in {} turns, may await transcription",
                              kMaxBufferSeconds, kMaxQuestions),
                  "audio", "input_audio_buffer_full");
    }
    make_room_for(added * kBytesPerHeldSample, "more audio: commit or clear the buffer, and try again");
    return std::move(*bytes);
  }

  void append_audio(const Fields& event) {
    for (InputBuffer::Edge& edge : input_.append(admit_audio(event.required_text("audio")))) {
      take_edge(std::move(edge));
    }
  }

  void take_edge(InputBuffer::Edge edge) {
    using enum InputBuffer::Edge::Kind;
    const TurnDetection detection = settings_.turn_detection.value_or(TurnDetection{});
    if (edge.kind == speech_started) {
      channel_->send("input_audio_buffer.speech_started",
                     {{"audio_start_ms", edge.start_ms}, {"item_id", next_item_id_}});
      if (response_ && response_->joins_conversation() && detection.interrupt_response)
        response_->cancel("turn_detected");
      input_.expect_playback(0);
      return;
    }
    const bool timed_out = edge.kind == idle_timeout;
    Json fields{{"audio_end_ms", edge.end_ms}, {"item_id", next_item_id_}};
    if (timed_out) fields["audio_start_ms"] = edge.start_ms;
    channel_->send(timed_out ? "input_audio_buffer.timeout_triggered" : "input_audio_buffer.speech_stopped", fields);
    commit(std::move(edge.audio), detection.create_response && !settings_.transcription_only, timed_out);
  }

  void commit_audio(const Fields&) {
    if (input_.seconds() < 0.1 && !has_live_text()) {
      throw Error(Fault::invalid,
                  fmt::format("the buffer holds {:.0f} ms of audio, and a commit needs 100", input_.seconds() * 1000),
                  {}, "input_audio_buffer_commit_empty");
    }
    commit(input_.take_all(), /*wants_response=*/false);
  }

  void commit(audio::Clip audio, bool wants_response, bool timed_out = false) {
    const Item item{.id = std::exchange(next_item_id_, random_id("item_")),
                    .role = text::Role::user,
                    .is_audio = true,
                    .transcribing = true,
                    .timed_out = timed_out};
    conversation_.insert(item);
    channel_->send("input_audio_buffer.committed",
                   {{"previous_item_id", conversation_.id_before(item.id)}, {"item_id", item.id}});
    announce(item);
    forget_unsent_live_text();
    questions_.push_back({item.id, std::move(audio), wants_response, timed_out, std::move(live_)});
  }

  void clear_audio(const Fields&) {
    abandon_live_text();
    input_.take_all();
    channel_->send("input_audio_buffer.cleared");
  }

  bool has_live_text() const { return live_ && !live_->text().empty(); }

  // Until its first delta the buffer still has all of an item's audio. So that is heard whole, whatever passes ran.
  void forget_unsent_live_text() {
    if (has_live_text()) return;
    live_.reset();
    input_.rewind();
  }

  // What was sent cannot be taken back, so the next audio becomes another item.
  void abandon_live_text() {
    if (has_live_text()) next_item_id_ = random_id("item_");
    live_.reset();
  }

  // Live text can be done without, so it leaves half of the account to others.
  bool lease_for_live_text(Bytes more) {
    return state_lease_.try_resize(state_bytes() + more, 2 * kept_for_connections_);
  }

  // Items are heard in order, so live text waits for those that were committed.
  void feed_live_text() {
    if (!live_) {
      const bool is_in_turn = settings_.turn_detection ? input_.speaking() : input_.size() > 0;
      if (!is_in_turn || !questions_.empty() || !settings_.sends_transcripts()) return;
      if (!lease_for_live_text(tasks::kLiveTranscriberBytes)) return;
      live_ = open_transcript(next_item_id_, settings_.input_format.rate());
    }
    tasks::LiveTranscriber& transcriber = live_->transcriber();
    const std::size_t count = std::min(transcriber.room(), input_.size());
    // Once there is text, the audio only moves. Until then it is copied.
    const bool may_feed =
        has_live_text() ? live_->text().size() < kMaxLiveTextBytes : lease_for_live_text(count * kBytesPerHeldSample);
    if (may_feed) transcriber.feed(input_.read_ahead(count));
    if (has_live_text()) input_.drop_read();
  }

  std::unique_ptr<ItemTranscript> open_transcript(const std::string& item_id, int rate) {
    // It is this session's own, so these cannot outlive the session.
    const auto ended = [this](const tasks::LiveEnding& ending) {
      take_transcript(ending);
      advance();
    };
    return std::make_unique<ItemTranscript>(exchange_, channel_, settings_, item_id, rate,
                                            ItemTranscript::Observer{[this] { advance(); }, ended});
  }

  void create_item(const Fields& event) {
    std::string base64;
    const Fields fields = event.required_object("item");
    Item item = read_item(fields, &base64);
    check_output_has_call(item, fields, conversation_.items());
    item.transcribing = item.is_audio;
    make_room_for(item.text_bytes(), "this item");
    const std::string bytes = item.is_audio ? admit_audio(base64) : "";
    conversation_.insert(item, event.text("previous_item_id"));
    announce(item);
    if (!item.is_audio) return;
    const AudioFormat format = settings_.input_format;
    questions_.push_back(
        {item.id, {format.rate(), decode_headerless(bytes, format.encoding)}, /*wants_response=*/false});
  }

  void announce(const Item& item) {
    channel_->send_item("conversation.item.added", item, conversation_);
    channel_->send_item("conversation.item.done", item, conversation_);
  }

  void retrieve_item(const Fields& event) {
    channel_->send("conversation.item.retrieved", {{"item", conversation_.named_in(event).describe()}});
  }

  void truncate_item(const Fields& event) {
    const Item& named = conversation_.named_in(event);
    if (named.role != text::Role::assistant || !named.is_audio) event.refuse("item_id", "must name a spoken reply");
    event.integer("content_index", 0, 0);
    const auto end_ms = event.integer("audio_end_ms", 0, std::numeric_limits<int>::max());
    if (!end_ms) event.refuse("audio_end_ms", "is required");
    if (response_ && response_->item_id() == named.id) response_->cancel("client_cancelled");
    Item& item = conversation_.named_in(event);
    if (*end_ms > item.audio_ms + 1)
      event.refuse("audio_end_ms", fmt::format("is beyond the {:.0f} ms of audio", item.audio_ms));
    item.truncate(static_cast<double>(*end_ms));
    input_.expect_playback(0);
    channel_->send("conversation.item.truncated",
                   {{"item_id", item.id}, {"content_index", 0}, {"audio_end_ms", *end_ms}});
  }

  void delete_item(const Fields& event) {
    const std::string id = conversation_.named_in(event).id;
    conversation_.erase(id);
    channel_->send("conversation.item.deleted", {{"item_id", id}});
  }

  void create_response(const Fields& event) {
    if (response_) {
      throw Error(Fault::invalid, "a response is in progress: cancel it or wait for response.done", {},
                  "conversation_already_has_active_response");
    }
    open_response(event.object("response"));
  }

  void open_response(const std::optional<Fields>& fields) {
    response_due_ = false;
    // In a later step, since whoever ends a response may be in the middle of an event.
    const auto done = [this] {
      if (response_->audio_ms() > 0) input_.expect_playback(response_->audio_ms());
      response_.reset();
      channel_->later([self = shared_from_this()] { self->advance(); });
    };
    response_ = std::make_shared<Response>(exchange_, channel_, conversation_, settings_, fields, done);
    // It answers these too, so they need no response of their own.
    for (Question& question : questions_) question.wants_response = false;
  }

  // The server may have no text model, or the session may have become one for transcription since the turn.
  void open_due_response() {
    try {
      open_response(std::nullopt);
    } catch (const Error& error) {
      channel_->send_error(error);
    }
  }

  void cancel_response(const Fields& event) {
    if (!response_ || event.text("response_id").value_or(response_->id()) != response_->id()) {
      throw Error(Fault::invalid, "no such response is in progress", {}, "response_cancel_not_active");
    }
    response_->cancel("client_cancelled");
  }

  // Starts whatever can start: the next transcription, and a response once nothing is left to hear.
  void advance() {
    if (closed_) return;
    if (!questions_.empty() && !questions_.front().is_finishing) finish_transcript(questions_.front());
    feed_live_text();
    const bool user_has_floor =
        input_.speaking() && settings_.turn_detection.value_or(TurnDetection{}).interrupt_response;
    if (response_due_ && !response_ && questions_.empty() && !user_has_floor) open_due_response();
    if (response_ && !response_->started() && questions_.empty()) {
      response_->start(users_language());
    }
    for (const std::string& id : conversation_.trim()) channel_->send("conversation.item.deleted", {{"item_id", id}});
    state_lease_.record(state_bytes());
    busy_ = response_ || !questions_.empty();
    input_.set_waiting(!busy_);
  }

  std::string users_language() const try {
    return tasks::users_language(settings_.loaded_asr_model(exchange_->service()).get(), settings_.hearing, language_);
  } catch (const Error&) {
    // The session set a language that the model lacks before that was loaded, and its transcriptions say so.
    return language_;
  }

  void finish_transcript(Question& question) {
    if (!question.transcript) question.transcript = open_transcript(question.item_id, question.audio.rate);
    question.transcript->transcriber().finish(std::exchange(question.audio.samples, {}));
    question.is_finishing = true;
  }

  void take_transcript(const tasks::LiveEnding& ending) {
    const Question question = std::move(questions_.front());
    questions_.pop_front();
    const std::string& text = question.transcript->text();
    if (Item* item = conversation_.find(question.item_id)) {
      item->transcribing = false;
      item->text = text;
      item->unheard = ending.error;
    }
    if (ending.error) return;
    if (!text.empty()) language_ = ending.language;
    response_due_ |= question.wants_response && (!text.empty() || question.timed_out);
  }

  // A session holds only what it uses. Nobody waits for that, as the client decides when it comes back.
  Bytes state_bytes() const {
    Bytes bytes =
        kIdleSessionBytes + held_samples() * kBytesPerHeldSample + conversation_.bytes() + settings_.text_bytes();
    if (live_) bytes += live_->bytes() + live_->transcriber().held_samples() * kBytesPerHeldSample;
    for (const Question& question : questions_) bytes += question.transcript ? question.transcript->bytes() : 0;
    return bytes;
  }

  void make_room_for(Bytes more, std::string_view what) {
    if (state_lease_.try_resize(state_bytes() + more, kept_for_connections_)) return;
    fail(Fault::busy, "the server has no memory free for {}", what);
  }

  std::size_t held_samples() const {
    std::size_t samples = input_.size();
    for (const Question& question : questions_) {
      samples += question.audio.samples.size();
      if (question.transcript) samples += question.transcript->transcriber().held_samples();
    }
    return samples;
  }

  const ExchangePtr exchange_;
  const std::shared_ptr<Channel> channel_;
  const std::string id_ = random_id("sess_");
  SessionSettings settings_;
  Lease state_lease_;
  // These two belong to the message that is being read or handled.
  Lease message_lease_;
  std::optional<Error> message_refusal_;
  const Bytes kept_for_connections_;
  InputBuffer input_;
  std::string next_item_id_ = random_id("item_");
  ItemList conversation_;
  std::deque<Question> questions_;
  std::unique_ptr<ItemTranscript> live_;  // of the audio in the buffer, which will be next_item_id_
  std::string language_;
  std::shared_ptr<Response> response_;
  bool response_due_ = false;
  bool closed_ = false;
  std::atomic<bool> busy_ = false;
};

}  // namespace

std::shared_ptr<WebSocketSession> make_session(const ExchangePtr& exchange) {
  return std::make_shared<Session>(exchange);
}

}  // namespace quire::server::realtime
