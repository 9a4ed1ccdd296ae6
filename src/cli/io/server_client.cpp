#include "cli/io/server_client.h"

#include <curl/curl.h>

#include <memory>

#include "base/ascii.h"

namespace quire::cli {
namespace {

constexpr std::size_t kMaxServerReplyBytes = kMiB;
constexpr std::string_view kServerGroup = "Finding the server";

std::size_t append_to_reply(char* data, std::size_t /*size*/, std::size_t count, void* reply) {
  std::string& body = static_cast<ServerReply*>(reply)->body;
  return body.append(data, count).size() <= kMaxServerReplyBytes ? count : 0;
}

ServerReply call_with_key(const std::string& url, const std::string& key, const std::optional<std::string>& body,
                          std::chrono::seconds timeout) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  CURL* curl = handle.get();
  ServerReply reply;
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_PROXY, "");  // a proxy that is set for downloads must not see the key
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(timeout.count()));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_to_reply);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
  if (!key.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, key.c_str());
  }
  if (body) {
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "PUT");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->c_str());
  }
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) reply.failure = curl_easy_strerror(code);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  long sent_bytes = 0;
  curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent_bytes);
  reply.connected = sent_bytes > 0;
  return reply;
}

}  // namespace

void ServerClient::declare(Options& options) {
  options.group(kServerGroup);
  options.value(
      "url", "URL",
      "The address of the running server. Default: that of --host and --port, so the server's own --config will do.",
      text_into(url_));
  options.value("host", "ADDRESS", "The server's --host. Default: 127.0.0.1.", text_into(address_.host));
  options.value("port", "N", "The server's --port. Default: 8080.", integer_into(address_.port, 0, 65535));
  declare_keys(options, "admin-key", "The server's --admin-key. It may be repeated, and the keys are tried in turn.");
}

void ServerClient::declare_api_key(Options& options) {
  options.group(kServerGroup);
  declare_keys(options, "api-key", "The server's --api-key. It may be repeated, and the keys are tried in turn.");
}

// A script may pass an empty key for a server that has none.
void ServerClient::declare_keys(Options& options, std::string name, std::string help) {
  Option& keys = options.keys(std::move(name), std::move(help), keys_);
  keys.setter.take = [add = keys.setter.take](const std::string& text) {
    if (!trim(text).empty()) add(text);
  };
}

std::string ServerClient::url_of(std::string_view route) const {
  const bool ipv6 = address_.host.find(':') != std::string::npos;
  std::string url = url_;
  if (url.empty()) url = fmt::format("http://{}:{}", ipv6 ? "[" + address_.host + "]" : address_.host, address_.port);
  while (url.ends_with('/')) url.pop_back();
  if (url.ends_with("/v1")) url.resize(url.size() - 3);  // as the SDKs' base URL has it
  return url.append(route);
}

ServerReply ServerClient::call(const std::string& url, const std::optional<std::string>& body,
                               std::chrono::seconds timeout) const {
  if (keys_.empty()) return call_with_key(url, "", body, timeout);
  ServerReply reply;
  for (const std::string& key : keys_) {
    reply = call_with_key(url, key, body, timeout);
    if (reply.status != 401) break;
  }
  return reply;
}

}  // namespace quire::cli
