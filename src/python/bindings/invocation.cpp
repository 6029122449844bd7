// The command line's own commands, with their inputs and results in memory.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "commands.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "element.hpp"
#include "execution.hpp"
#include "io/memory_folder.hpp"
#include "monitor.hpp"

namespace cellwarp::python {
namespace {

namespace fs = std::filesystem;

nb::tuple to_python(io::TypedColumn column) {
  constexpr const char* type_names[] = {"missing", "integer", "real", "text"};
  const int type = static_cast<int>(column.type) - static_cast<int>(io::FieldType::missing);
  return nb::make_tuple(type_names[type], to_numpy(std::move(column.words)),
                        to_numpy(std::move(column.text)), to_numpy(std::move(column.is_missing)));
}

template <class T>
nb::object copy_to_numpy(MatrixView<const T> values) {
  Matrix<T> copy(values.rows, values.cols);
  for (Index i = 0; i < values.rows; ++i) {
    std::ranges::copy(values.row(i), copy.row(i).begin());
  }
  return to_numpy(std::move(copy));
}

/// Serves a command from a Python object with the methods of `_core.Exchange`.
class PythonFolder final : public io::MemoryFolder {
 public:
  PythonFolder(const fs::path& root, nb::handle exchange)
      : MemoryFolder(root), exchange_(exchange) {}

  io::NodePtr hierarchy(const fs::path& path) override {
    const nb::gil_scoped_acquire gil;
    const nb::object element = exchange_.attr("element")(path);
    return element.is_none() ? nullptr
                             : to_node(path.string(), nb::cast<Element::Pointer>(element));
  }

  io::ColumnSink table(const fs::path& path, const std::vector<std::string>& header) override {
    return [this, path, header](std::vector<io::TypedColumn> columns) {
      const nb::gil_scoped_acquire gil;
      nb::list converted;
      for (io::TypedColumn& column : columns) {
        converted.append(to_python(std::move(column)));
      }
      exchange_.attr("take_rows")(path, to_list(header), converted);
    };
  }

  void matrix(const fs::path& path, const io::NamedMatrix& matrix) override {
    const nb::gil_scoped_acquire gil;
    exchange_.attr("take_matrix")(
        path, to_str(matrix.corner), to_list(matrix.row_names), to_list(matrix.column_names),
        std::visit([](auto values) { return copy_to_numpy(values); }, matrix.values));
  }

 private:
  nb::handle exchange_;
};

/// A command with its options declared. It runs once.
class Invocation {
 public:
  explicit Invocation(const std::string& name) {
    for (std::unique_ptr<cli::Command>& command : cli::all_commands()) {
      if (command->about().name == name) {
        command_ = std::move(command);
      }
    }
    if (!command_) {
      fail_input("there is no command '{}'", name);
    }
    command_->declare(options_);
    common_.declare(options_, command_->about());
    arguments_.push_back(name);
  }
  Invocation(const Invocation&) = delete;

  nb::list describe_options() const {
    nb::list described;
    for (const cli::Option& option : options_.all()) {
      nb::dict facts;
      facts["key"] = option.key();
      facts["names"] = option.names;
      facts["help"] = option.help;
      facts["placeholder"] = option.placeholder;
      facts["default"] = option.value();
      facts["is_required"] = option.is_required;
      facts["repeats"] = option.repeats;
      facts["names_input"] = option.names_input;
      described.append(facts);
    }
    return described;
  }

  /// `text` is ignored for a flag.
  void set(const std::string& key, const std::string& text) {
    const auto option = std::ranges::find(options_.all(), key, &cli::Option::key);
    if (option == options_.all().end()) {
      fail_input("there is no option '{}'", key);
    }
    try {
      option->parse(text);
    } catch (const InputError& error) {
      fail_input("{}: {}", key, error.what());
    }
    if (option->names.starts_with('-')) {
      arguments_.push_back(option->names.substr(option->names.rfind(',') + 1));
    }
    if (!option->placeholder.empty()) {
      arguments_.push_back(text);
    }
  }

  void run(const fs::path& root, nb::handle exchange, Monitor& monitor) {
    const PythonFolder folder(root, exchange);
    const nb::gil_scoped_release without_gil;
    common_.held_bytes = resident_memory_bytes();
    cli::execute(*command_, options_, common_, arguments_, monitor, monitor.cancelled);
  }

 private:
  std::unique_ptr<cli::Command> command_;
  cli::Options options_;
  cli::CommonOptions common_;
  std::vector<std::string> arguments_;
};

nb::list command_names() {
  nb::list names;
  for (const std::unique_ptr<cli::Command>& command : cli::all_commands()) {
    if (command->about().writes_results) {
      names.append(command->about().name);
    }
  }
  return names;
}

}  // namespace

void bind_invocation(nb::module_& module) {
  module.def("command_names", command_names);
  nb::class_<Invocation>(module, "Invocation")
      .def(nb::init<const std::string&>(), "command"_a)
      .def("describe_options", &Invocation::describe_options)
      .def("set", &Invocation::set, "key"_a, "text"_a)
      .def("run", &Invocation::run, "root"_a, "exchange"_a, "monitor"_a);
}

}  // namespace cellwarp::python
