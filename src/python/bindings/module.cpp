#include <system_error>

#include "bindings.hpp"
#include "cellwarp/doctor.hpp"
#include "cellwarp/errors.hpp"
#include "cellwarp/version.hpp"

namespace cellwarp::python {
namespace {

void raise(const char* type, const char* message) {
  const nb::object exception = nb::module_::import_("cellwarp._errors").attr(type);
  PyErr_SetObject(exception.ptr(), to_str(message).ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    raise("InputError", error.what());
  } catch (const DeviceError& error) {
    raise("DeviceError", error.what());
  } catch (const std::system_error& error) {
    PyErr_SetObject(PyExc_OSError,
                    nb::make_tuple(error.code().value(), to_str(error.what())).ptr());
  }
}

}  // namespace
}  // namespace cellwarp::python

NB_MODULE(_core, module) {
  using namespace cellwarp::python;
  module.doc() = "The engine behind the cellwarp package.";
  nb::register_exception_translator(translate);

  module.def("version", cellwarp::version);
  module.def("gpus", [] { return to_list(cellwarp::survey_devices().gpus); });
  bind_monitor(module);
  bind_elements(module);
  bind_invocation(module);
  bind_hotspot(module);
  bind_eqtl(module);
}
