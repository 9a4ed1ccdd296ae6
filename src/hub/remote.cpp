#include "hub/remote.h"

#include <curl/curl.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json_file.h"
#include "base/plain_path.h"
#include "hub/reply.h"

namespace quire::hub {
namespace {

constexpr int kMaxRetries = 4;  // in a row that bring no new byte
constexpr int kMaxWaits = 10;   // likewise, of those that the hub asks for
constexpr std::size_t kMaxErrorBodyBytes = 4096;
constexpr std::chrono::milliseconds kFirstRetryDelay{200};
constexpr long kConnectSeconds = 20;
constexpr long kStallSeconds = 60;
constexpr long kMaxRedirects = 10;
constexpr Bytes kMostListingBytes = 16 * kMiB;

std::optional<Bytes> leading_number(std::string_view text) {
  Bytes value = 0;
  return std::from_chars(text.begin(), text.end(), value).ec == std::errc() ? std::optional(value) : std::nullopt;
}

std::string_view after(std::string_view text, char separator) { return text.substr(text.find(separator) + 1); }

std::string status_in_words(const Reply& reply) {
  const std::string explanation = reply.explanation();
  return fmt::format("status {}{}{}{}", reply.status, reply.status == 429 ? ", a rate limit" : "",
                     explanation.empty() ? "" : ": ", explanation);
}

}  // namespace

// One request, and the last reply to it.
struct Remote::Exchange {
  std::string name;
  Sink sink;                // none: HEAD
  bool is_listing = false;  // of the repository, and `name` is only for messages
  bool follow = true;
  Bytes next = 0;            // the first byte that is still wanted
  std::optional<Bytes> end;  // one past the last

  Reply reply;
  bool body_started = false;
  std::string failure;  // of the connection
  bool may_pass = false;
  std::exception_ptr sink_error;

  bool has_all() const { return end && next >= *end; }

  static std::size_t on_header(char* data, std::size_t /*size*/, std::size_t count, void* context) {
    auto& self = *static_cast<Exchange*>(context);
    const std::string_view line(data, count);
    if (line.starts_with("HTTP/")) {
      self.reply.status = static_cast<long>(leading_number(after(line, ' ')).value_or(0));
      // The hub's own headers come with its redirect, and the storage host does not repeat them.
      std::erase_if(self.reply.headers, [](const auto& entry) { return !entry.first.starts_with("x-"); });
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      self.reply.headers.emplace(lower_case(line.substr(0, colon)), trim(after(line, ':')));
    }
    return count;
  }

  static std::size_t on_body(char* data, std::size_t /*size*/, std::size_t count, void* context) {
    auto& self = *static_cast<Exchange*>(context);
    try {
      Reply& reply = self.reply;
      if (reply.status >= 400)
        reply.error_body.append(data, std::min(count, kMaxErrorBodyBytes - reply.error_body.size()));
      if (reply.status != 200 && reply.status != 206) return count;
      if (!std::exchange(self.body_started, true)) self.start_body();
      const std::string_view bytes(data, self.end ? std::min<Bytes>(count, *self.end - self.next) : count);
      self.sink(self.next, bytes);
      self.next += bytes.size();
      return bytes.size();
    } catch (...) {
      self.sink_error = std::current_exception();
      return 0;
    }
  }

  void start_body() {
    if (reply.status == 200) {
      next = 0;
    } else if (leading_number(after(reply.header("content-range"), ' ')) != next) {
      fail(Fault::unavailable, "the hub sent another part of {} than the one from byte {}", name, next);
    }
  }
};

Remote::Remote(Settings settings, ModelId id) : settings_(std::move(settings)), id_(std::move(id)) {}

void Remote::perform(Exchange& exchange) {
  if (OfflineScope::is_open()) {
    fail(Fault::unavailable, "its {} is not in the cache: run `quire pull {}`", exchange.name, id_.repository);
  }
  if (settings_.offline) {
    fail(Fault::unavailable, "{} is not a folder, its {} is not in the cache at {}, and HF_HUB_OFFLINE is set",
         id_.repository, exchange.name, settings_.cache.native());
  }
  if (!curl_) curl_.reset(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = curl_.get();
  if (curl == nullptr) fail(Fault::internal, "cannot start libcurl");
  const std::unique_ptr<char, void (*)(void*)> revision(curl_easy_escape(curl, id_.revision.c_str(), 0), curl_free);
  const std::string url =
      exchange.is_listing
          ? fmt::format("{}/api/models/{}/revision/{}", settings_.endpoint, id_.repository, revision.get())
          : fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, id_.repository, revision.get(), exchange.name);
  const std::string range = fmt::format("{}-{}", exchange.next, exchange.end ? std::to_string(*exchange.end - 1) : "");
  std::array<char, CURL_ERROR_SIZE> message{};

  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "quire");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_NOBODY, exchange.sink ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, exchange.follow ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, message.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, Exchange::on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Exchange::on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  if (exchange.next > 0 || exchange.end) curl_easy_setopt(curl, CURLOPT_RANGE, range.c_str());
  if (!settings_.certificates.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.certificates.c_str());
  if (!settings_.token.empty()) {
    // libcurl withholds credentials when a redirect changes the host, the port or the scheme.
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }

  exchange.reply = {};
  exchange.body_started = false;
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (exchange.sink_error) std::rethrow_exception(exchange.sink_error);
  const bool broken = code != CURLE_OK && !exchange.has_all();
  const char* cause = message[0] != '\0' ? message.data() : curl_easy_strerror(code);
  exchange.failure = broken ? cause : "";
  // A hub that was never reached is reported at once, but a download under way is worth waiting for.
  const bool under_way = exchange.next > 0 || exchange.reply.status == 200 || exchange.reply.status == 206;
  const bool dropped = code == CURLE_GOT_NOTHING || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR;
  exchange.may_pass = broken ? under_way || dropped : exchange.reply.status == 429 || exchange.reply.status >= 500;
}

void Remote::perform_patiently(Exchange& exchange) {
  struct Attempts {
    Bytes furthest;
    int retries = 0;
    int waits = 0;
    std::chrono::seconds waited{0};
  } attempts{exchange.next};
  for (;;) {
    perform(exchange);
    if (exchange.next > attempts.furthest) attempts = {exchange.next};
    if (!exchange.may_pass) return;
    const std::string cause = exchange.failure.empty() ? status_in_words(exchange.reply) : exchange.failure;
    const auto requested = exchange.failure.empty() ? exchange.reply.requested_wait() : std::nullopt;
    if (!requested) {
      if (attempts.retries == kMaxRetries) return;
      spdlog::warn("{} of {}: {}; trying again", exchange.name, id_.repository, cause);
      std::this_thread::sleep_for(kFirstRetryDelay * (1 << attempts.retries));
      ++attempts.retries;
      continue;
    }
    const std::chrono::seconds wait = std::max(*requested, std::chrono::seconds(1));
    if (attempts.waits == kMaxWaits || attempts.waited + wait > longest_wait_) {
      fail(Fault::unavailable,
           "cannot fetch {} of {} from {}: {}; it asks for a wait of {} s, and quire waits at most {} times and {} s "
           "in all: try again later",
           exchange.name, id_.repository, settings_.endpoint, cause, wait.count(), kMaxWaits, longest_wait_.count());
    }
    spdlog::warn("{} of {}: {}; waiting {} s, as the hub asks", exchange.name, id_.repository, cause, wait.count());
    std::this_thread::sleep_for(wait);
    ++attempts.waits;
    attempts.waited += wait;
  }
}

void Remote::request(Exchange& exchange) {
  perform_patiently(exchange);
  if (exchange.reply.status != 401 || settings_.token.empty()) return;
  // A public model needs no token, but the hub rejects an expired one all the same.
  const Reply rejection = exchange.reply;
  const std::string token = std::exchange(settings_.token, {});
  perform_patiently(exchange);
  if (exchange.reply.denies_access()) {
    settings_.token = token;
    exchange.reply = rejection;
  } else {
    spdlog::warn("{} rejects your token ({}); going on without it", settings_.endpoint, status_in_words(rejection));
  }
}

std::string Remote::token_advice() const {
  if (settings_.token_disabled) return "unset HF_HUB_DISABLE_IMPLICIT_TOKEN if it needs a token";
  return settings_.token.empty() ? "set HF_TOKEN if it needs a token"
                                 : "check HF_TOKEN, or renew it with `hf auth login`";
}

bool Remote::found(const Exchange& exchange) const {
  const std::string& hub = settings_.endpoint;
  const Reply& reply = exchange.reply;
  if (!exchange.failure.empty()) {
    fail(Fault::unavailable, "cannot fetch {} of {} from {}: {}", exchange.name, id_.repository, hub, exchange.failure);
  }
  if (reply.status < 400) return true;
  const std::string_view code = reply.header("x-error-code");
  const std::string status = status_in_words(reply);
  if (code == "RevisionNotFound") fail(Fault::not_found, "{} has no revision {}", id_.repository, id_.revision);
  if (code == "GatedRepo") {
    reject("{} is gated ({}): accept its terms at {}/{}, and {}", id_.repository, status, hub, id_.repository,
           token_advice());
  }
  if (code == "RepoNotFound" || (reply.status == 401 && reply.explanation().empty())) {
    fail(Fault::not_found, "{} is not a folder, and {} has no such model or refuses it ({}): check the name, and {}",
         id_.repository, hub, status, token_advice());
  }
  if (reply.denies_access()) {
    fail(Fault::not_found, "{} is not a folder, and {} refuses it ({}): check the name, and {}", id_.repository, hub,
         status, token_advice());
  }
  if (reply.status == 404) return false;
  fail(Fault::unavailable, "cannot fetch {} of {} from {}: {}", exchange.name, id_.repository, hub, status);
}

std::optional<RemoteFile> Remote::find(const std::string& name) {
  // A large file's redirect says all, and leads to an address that may be signed for GET alone.
  Exchange exchange{.name = name, .follow = false};
  request(exchange);
  if (exchange.reply.status / 100 == 3 && exchange.reply.header("x-linked-size").empty()) {
    exchange.follow = true;
    request(exchange);
  }
  if (!found(exchange)) return std::nullopt;

  const auto either = [&](const std::string& linked, const std::string& own) {
    return exchange.reply.header(exchange.reply.headers.contains(linked) ? linked : own);
  };
  std::string_view etag = either("x-linked-etag", "etag");
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  RemoteFile file{name, std::string(exchange.reply.header("x-repo-commit")), std::string(trim(etag, "\"")),
                  leading_number(either("x-linked-size", "content-length"))};
  for (const std::string& part : {file.commit, file.etag}) {
    if (!is_plain_name(part)) {
      fail(Fault::unavailable, "{} does not answer like a Hugging Face hub: {} has no usable X-Repo-Commit and ETag",
           settings_.endpoint, name);
    }
  }
  return file;
}

std::optional<FileStart> Remote::read_start(const std::string& name, Bytes count) {
  FileStart start;
  Exchange exchange{.name = name, .end = count};
  exchange.sink = [&](Bytes offset, std::string_view bytes) {
    start.bytes.resize(offset);
    start.bytes += bytes;
  };
  request(exchange);
  if (exchange.reply.status == 416) return FileStart{"", 0};  // an empty file has no first byte
  if (!found(exchange)) return std::nullopt;
  start.file_bytes = leading_number(exchange.reply.status == 206 ? after(exchange.reply.header("content-range"), '/')
                                                                 : exchange.reply.header("content-length"));
  if (is_hex(exchange.reply.header("x-repo-commit"), kSha1Digits))
    pin(std::string(exchange.reply.header("x-repo-commit")));
  return start;
}

std::string Remote::read_range(const std::string& name, Bytes offset, Bytes count) {
  std::string range;
  Exchange exchange{.name = name, .next = offset, .end = offset + count};
  // A server that ignores ranges starts from 0.
  exchange.sink = [&](Bytes at, std::string_view bytes) {
    range.resize(std::max(at, offset) - offset);
    range += bytes.substr(std::min<Bytes>(bytes.size(), offset - std::min(at, offset)));
  };
  request(exchange);
  if (!found(exchange)) fail(Fault::not_found, "{} of {} is gone from {}", name, id_.repository, settings_.endpoint);
  return range;
}

RemoteListing Remote::list() {
  std::string text;
  Exchange exchange{.name = "list of files", .is_listing = true};
  exchange.sink = [&](Bytes at, std::string_view bytes) {
    if (at > kMostListingBytes)
      reject("the list of the files of {} is above {}", id_.repository, format_bytes(kMostListingBytes));
    text.resize(at);
    text += bytes;
  };
  request(exchange);
  const nlohmann::json model = found(exchange) ? parse_json_object(text, settings_.endpoint) : nlohmann::json::object();
  const nlohmann::json commit = model.value("sha", nlohmann::json());
  if (!commit.is_string() || !is_plain_name(commit.get<std::string>())) {
    fail(Fault::not_found,
         "{} does not list the files of {}: check the name, or give the file's whole name after the colon",
         settings_.endpoint, id_.repository);
  }
  RemoteListing listing{.commit = commit};
  for (const nlohmann::json& file : model.value("siblings", nlohmann::json())) {
    const auto name = file.find("rfilename");
    if (name != file.end() && name->is_string() && is_plain_path(name->get<std::string>()))
      listing.names.push_back(*name);
  }
  return listing;
}

void Remote::download(const std::string& name, Bytes offset, const Sink& sink) {
  Exchange exchange{.name = name, .sink = sink, .next = offset};
  request(exchange);
  if (exchange.reply.status == 416) return;  // nothing is left after `offset`
  if (!found(exchange)) fail(Fault::not_found, "{} of {} is gone from {}", name, id_.repository, settings_.endpoint);
}

}  // namespace quire::hub
