#include "server/refused_connections.h"

#include "server/limits.h"

namespace quire::server {

void RefusedConnections::refuse(Socket socket, std::string_view reply) {
  boost::system::error_code ignored;
  socket.non_blocking(true, ignored);
  socket.write_some(asio::buffer(reply), ignored);
  socket.shutdown(Socket::shutdown_send, ignored);
  connections_.push_back(std::make_shared<Connection>(Connection{std::move(socket), SteadyClock::now() + kLingerTime}));
  drop_input(connections_.back());
  if (connections_.size() > most_) close_oldest();
}

void RefusedConnections::tick(SteadyClock::time_point now) {
  while (!connections_.empty() && connections_.front()->deadline <= now) close_oldest();
}

void RefusedConnections::close_all() {
  while (!connections_.empty()) close_oldest();
}

void RefusedConnections::drop_input(const std::shared_ptr<Connection>& connection) {
  auto on_read = [this, connection](boost::system::error_code failure, std::size_t) {
    if (!failure) return drop_input(connection);
    std::erase(connections_, connection);
  };
  connection->socket.async_read_some(asio::buffer(dropped_), std::move(on_read));
}

void RefusedConnections::close_oldest() {
  boost::system::error_code ignored;
  connections_.front()->socket.close(ignored);
  connections_.pop_front();
}

}  // namespace quire::server
