#pragma once

#include <memory>

#include "server/app.h"

namespace quire::server {

// The listener and its I/O thread.
class Server {
 public:
  // Listens at once, so that /health answers while the models load. SIGTERM or SIGINT before serve() ends the process.
  explicit Server(App& app);
  ~Server();

  // Serves until SIGTERM or SIGINT and the drain that follows. Then it destroys the service, whose threads may refer
  // to connections until they end.
  void serve(std::unique_ptr<runtime::Service> service);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace quire::server
