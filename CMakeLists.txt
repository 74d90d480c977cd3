cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(Radscore)

# The URLs must agree with Radscore.json, the entry for Slicer's extension index. Its checks read them as literal text.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerRadscore")
set(EXTENSION_CONTRIBUTORS "The SlicerRadscore contributors")
set(EXTENSION_DESCRIPTION "Contour a tumour and see a radiomics signature's score with a feature map, or train and validate a new signature. For research, not a medical device.")
set(EXTENSION_ICONURL "https://example.org/SlicerRadscore/raw/main/Resources/Icons/RadscorePredictor.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerRadscore/raw/main/docs/images/predictor.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Installs the files that match the SCRIPTS patterns, the FILES and the Resources directory, from the current directory.
# Everything is installed in one directory of scripted modules, so the radscore package sits beside both modules.
function(radscore_add_files name)
  cmake_parse_arguments(ARG "" "" "SCRIPTS;FILES;OPTIONS" ${ARGN})
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${ARG_SCRIPTS})
  file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${ARG_SCRIPTS} "Resources/*")
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  list(FILTER resources EXCLUDE REGEX "\\.py$|__pycache__|/\\.")
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${scripts} RESOURCES ${resources} ${ARG_FILES} ${ARG_OPTIONS})
endfunction()

# A module is its entry file and its Lib package. The entry file also holds its self-test.
function(radscore_add_module name)
  radscore_add_files(${name} SCRIPTS "${name}.py" "${name}Lib/*" OPTIONS WITH_GENERIC_TESTS)
  if(BUILD_TESTING)
    slicer_add_python_unittest(SCRIPT ${name}.py)
  endif()
endfunction()

# The installer reads the requirements from pyproject.toml.
radscore_add_files(RadscoreLibrary SCRIPTS "radscore/*" FILES pyproject.toml)
add_subdirectory(RadscorePredictor)
add_subdirectory(RadscoreTrainer)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
