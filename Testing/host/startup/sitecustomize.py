import os

import hiding

hiding.hide_packages(os.environ["RADSCORE_HIDDEN_PACKAGES"])
