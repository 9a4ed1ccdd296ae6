#include <csignal>

#include "cli/command.h"
#include "cli/service_options.h"
#include "cli/speaker_options.h"
#include "server/server.h"
#include "tasks/service.h"

namespace quire::cli {
namespace {

// An empty key is most often an unset shell variable, and would leave the server open.
Setter key_into(std::string& target) {
  return [&target](const std::string& text) {
    target = parse_key(text);
    if (target.empty()) reject("the key is empty");
  };
}

Setter origin_into(std::vector<std::string>& origins) {
  return [&origins](const std::string& text) {
    std::string origin = text.ends_with('/') ? text.substr(0, text.size() - 1) : text;
    const std::size_t scheme = origin.find("://");
    if (origin != "*" && (scheme == std::string::npos || origin.find('/', scheme + 3) != std::string::npos)) {
      reject("'{}' is not an origin, such as https://app.example.com:8443, or *", text);
    }
    // A browser leaves out its scheme's own port.
    if (origin.ends_with(origin.starts_with("https:") ? ":443" : ":80")) origin.erase(origin.rfind(':'));
    origins.push_back(origin);
  };
}

// A name is allowed on every port.
Setter host_into(std::vector<std::string>& hosts) {
  return [&hosts](const std::string& text) {
    if (text.find('/') != std::string::npos) reject("'{}' is not a host name, such as proxy.lan", text);
    hosts.push_back(text.substr(0, text.find(':')));
  };
}

class ServeCommand final : public Command {
 public:
  void declare(Options& options) override {
    constexpr int kDay = 86400;
    add_service_options(options, service_);
    speaker_flags_.declare(options);
    options.value("host", "ADDRESS", "Where to listen (default 127.0.0.1)", text_into(server_.host));
    options.value("port", "N", "Default 8080; 0 takes a free one", integer_into(server_.port, 0, 65535));
    options.value("api-key", "KEY", "Required of clients on every model route", key_into(server_.api_key));
    options.value("admin-key", "KEY", "Required on the admin routes", key_into(server_.admin_key));
    options.flag("allow-unauthenticated", "Listen beyond loopback with no API key", server_.allow_unauthenticated);
    options.list("allow-origin", "ORIGIN", "A web origin that may call the API, or *; may be repeated",
                 origin_into(server_.allowed_origins));
    options.list("allow-host", "NAME", "A Host that a loopback server with no key answers to; may be repeated",
                 host_into(server_.allowed_hosts));
    options.value("max-queue", "N", "Waiting requests before a 429 (default 256)",
                  integer_into(service_.max_queue, 1, 1'000'000));
    options.value("max-connections", "N", "Default 1024, or fewer under a tight memory limit",
                  integer_into(server_.max_connections, 1, 1'000'000));
    options.value("max-upload", "SIZE", "Largest audio upload (default 1GiB)", size_into(server_.max_upload));
    options.value("idle-timeout", "SECONDS", "For a client that neither sends nor reads (default 75)",
                  integer_into(server_.idle_timeout, 1, kDay));
    options.value("shutdown-delay", "SECONDS",
                  "After SIGTERM, time to go on taking requests while not ready (default 0)",
                  integer_into(server_.shutdown_delay, 0, kDay));
    options.value("shutdown-grace", "SECONDS", "Then, time for running requests to finish (default 30)",
                  integer_into(server_.shutdown_grace, 0, kDay));
  }

  int run() override {
    complete_service_options(service_, {kDefaultTextModel, kDefaultSpeechModel});
    std::signal(SIGPIPE, SIG_IGN);  // a log reader that goes away must not end the server
    speaker_flags_.reserve_in(service_);
    tasks::Speaker speaker(speaker_flags_.options());
    server::App app(server_);
    app.speaker = &speaker;
    server::Server listener(app);
    listener.serve(load_service(service_, {}));
    return 0;
  }

 private:
  tasks::ServiceOptions service_;
  server::ServerOptions server_;
  SpeakerFlags speaker_flags_;
};

}  // namespace

std::unique_ptr<Command> make_serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace quire::cli
