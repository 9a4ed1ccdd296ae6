#include "hub/remote.h"

#include <curl/curl.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <thread>

#include "base/ascii.h"
#include "base/error.h"
#include "base/plain_path.h"

namespace quire::hub {
namespace {

constexpr int kMaxRetries = 4;  // in a row that bring no new byte
constexpr std::chrono::milliseconds kFirstRetryDelay{200};
constexpr long kConnectSeconds = 20;
constexpr long kStallSeconds = 60;
constexpr long kMaxRedirects = 10;

std::optional<Bytes> leading_number(std::string_view text) {
  Bytes value = 0;
  return std::from_chars(text.begin(), text.end(), value).ec == std::errc() ? std::optional(value) : std::nullopt;
}

std::string_view after(std::string_view text, char separator) { return text.substr(text.find(separator) + 1); }

}  // namespace

// One request, and the last reply to it.
struct Remote::Exchange {
  std::string name;
  Sink sink;  // none: HEAD
  bool follow = true;
  Bytes next = 0;            // the first byte that is still wanted
  std::optional<Bytes> end;  // one past the last

  long status = 0;
  std::map<std::string, std::string> headers;
  std::string failure;  // of the connection
  bool may_pass = false;
  std::exception_ptr sink_error;

  std::string_view header(const std::string& key) const {
    const auto entry = headers.find(key);
    return entry == headers.end() ? std::string_view() : entry->second;
  }
  bool has_all() const { return end && next >= *end; }

  static std::size_t on_header(char* data, std::size_t /*size*/, std::size_t count, void* context) {
    auto& self = *static_cast<Exchange*>(context);
    const std::string_view line(data, count);
    if (line.starts_with("HTTP/")) {
      self.status = static_cast<long>(leading_number(after(line, ' ')).value_or(0));
      // The hub's own headers come with its redirect, and the storage host does not repeat them.
      std::erase_if(self.headers, [](const auto& entry) { return !entry.first.starts_with("x-"); });
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      self.headers.emplace(lower_case(line.substr(0, colon)), trim(after(line, ':')));
    }
    return count;
  }

  static std::size_t on_body(char* data, std::size_t /*size*/, std::size_t count, void* context) {
    auto& self = *static_cast<Exchange*>(context);
    if (self.status != 200 && self.status != 206) return count;
    try {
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
    if (status == 200) {
      next = 0;
    } else if (leading_number(after(header("content-range"), ' ')) != next) {
      fail(Fault::unavailable, "the hub sent another part of {} than the one from byte {}", name, next);
    }
  }

  bool body_started = false;
};

Remote::Remote(Settings settings, ModelId id) : settings_(std::move(settings)), id_(std::move(id)) {}

void Remote::perform(Exchange& exchange) {
  if (settings_.offline) {
    fail(Fault::unavailable, "{} is not a folder, its {} is not in the cache at {}, and HF_HUB_OFFLINE is set",
         id_.repository, exchange.name, settings_.cache.native());
  }
  if (!curl_) curl_.reset(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = curl_.get();
  if (curl == nullptr) fail(Fault::internal, "cannot start libcurl");
  const std::unique_ptr<char, void (*)(void*)> revision(curl_easy_escape(curl, id_.revision.c_str(), 0), curl_free);
  const std::string url =
      fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, id_.repository, revision.get(), exchange.name);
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

  exchange.status = 0;
  exchange.headers.clear();
  exchange.body_started = false;
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (exchange.sink_error) std::rethrow_exception(exchange.sink_error);
  const bool broken = code != CURLE_OK && !exchange.has_all();
  exchange.failure = !broken ? "" : message[0] != '\0' ? message.data() : curl_easy_strerror(code);
  // A hub that was never reached is reported at once, but a download under way is worth waiting for.
  const bool under_way = exchange.next > 0 || exchange.status == 200 || exchange.status == 206;
  const bool dropped = code == CURLE_GOT_NOTHING || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR;
  exchange.may_pass = broken ? under_way || dropped : exchange.status == 429 || exchange.status >= 500;
}

void Remote::perform_patiently(Exchange& exchange) {
  Bytes furthest = exchange.next;
  for (int retries = 0;; ++retries) {
    perform(exchange);
    if (exchange.next > furthest) retries = 0;
    furthest = std::max(furthest, exchange.next);
    if (!exchange.may_pass || retries == kMaxRetries) return;
    spdlog::warn("{} of {}: {}; trying again", exchange.name, id_.repository,
                 exchange.failure.empty() ? fmt::format("status {}", exchange.status) : exchange.failure);
    std::this_thread::sleep_for(kFirstRetryDelay * (1 << retries));
  }
}

bool Remote::found(const Exchange& exchange) const {
  const std::string& hub = settings_.endpoint;
  if (!exchange.failure.empty()) {
    fail(Fault::unavailable, "cannot fetch {} of {} from {}: {}", exchange.name, id_.repository, hub, exchange.failure);
  }
  if (exchange.status < 400) return true;
  const std::string_view code = exchange.header("x-error-code");
  if (code == "RevisionNotFound") fail(Fault::not_found, "{} has no revision {}", id_.repository, id_.revision);
  if (code == "GatedRepo") {
    reject("{} is gated: accept its terms at {}/{}, and set HF_TOKEN to that account's token", id_.repository, hub,
           id_.repository);
  }
  // The hub answers alike for a repository that does not exist and for a private one.
  if (code == "RepoNotFound" || exchange.status == 401 || exchange.status == 403) {
    fail(Fault::not_found, "{} is not a folder, and {} has no such model or refuses it (status {}): check the name{}",
         id_.repository, hub, exchange.status,
         settings_.token.empty() ? ", or set HF_TOKEN if it is private" : " and HF_TOKEN");
  }
  if (exchange.status == 404) return false;
  fail(Fault::unavailable, "cannot fetch {} of {} from {}: status {}", exchange.name, id_.repository, hub,
       exchange.status);
}

std::optional<RemoteFile> Remote::find(const std::string& name) {
  // A large file's redirect says all, and leads to an address that may be signed for GET alone.
  Exchange exchange{.name = name, .follow = false};
  perform_patiently(exchange);
  if (exchange.status / 100 == 3 && exchange.header("x-linked-size").empty()) {
    exchange.follow = true;
    perform_patiently(exchange);
  }
  if (!found(exchange)) return std::nullopt;

  const auto either = [&](const std::string& linked, const std::string& own) {
    return exchange.header(exchange.headers.contains(linked) ? linked : own);
  };
  std::string_view etag = either("x-linked-etag", "etag");
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  RemoteFile file{name, std::string(exchange.header("x-repo-commit")), std::string(trim(etag, "\"")),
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
  perform_patiently(exchange);
  if (exchange.status == 416) return FileStart{"", 0};  // an empty file has no first byte
  if (!found(exchange)) return std::nullopt;
  start.file_bytes = leading_number(exchange.status == 206 ? after(exchange.header("content-range"), '/')
                                                           : exchange.header("content-length"));
  if (is_hex(exchange.header("x-repo-commit"), kSha1Digits)) pin(std::string(exchange.header("x-repo-commit")));
  return start;
}

void Remote::download(const std::string& name, Bytes offset, const Sink& sink) {
  Exchange exchange{.name = name, .sink = sink, .next = offset};
  perform_patiently(exchange);
  if (exchange.status == 416) return;  // nothing is left after `offset`
  if (!found(exchange)) fail(Fault::not_found, "{} of {} is gone from {}", name, id_.repository, settings_.endpoint);
}

}  // namespace quire::hub
