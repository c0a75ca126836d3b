# The assets from which scenes are sampled. The manual's config reference explains how to add more.

animals:
  dog:
    species: dog
    breeds: [labrador, shepherd, collie, greyhound, dachshund, bulldog, terrier, spaniel,
             chihuahua, maltese, husky, wolf]
    licence: CC0-1.0
    credit: PetTrack
  cat:
    species: cat
    breeds: [shorthair, siamese, persian, maine_coon, leopard]
    licence: CC0-1.0
    credit: PetTrack
  horse:
    species: horse
    breeds: [warmblood, thoroughbred, arabian, draught, pony]
    licence: CC0-1.0
    credit: PetTrack
  lion: {species: cat, breeds: [lion], licence: CC0-1.0, credit: PetTrack}
  tiger: {species: cat, breeds: [tiger], licence: CC0-1.0, credit: PetTrack}
  cheetah: {species: cat, breeds: [cheetah], licence: CC0-1.0, credit: PetTrack}
  cow:
    species: cow
    breeds: [dairy, beef]
    licence: CC0-1.0
    credit: PetTrack
  sheep:
    species: sheep
    breeds: [woolly, shorn]
    licence: CC0-1.0
    credit: PetTrack

poses:
  dog_poses: {species: dog, licence: CC0-1.0, credit: PetTrack}
  cat_poses: {species: cat, licence: CC0-1.0, credit: PetTrack}
  horse_poses: {species: horse, licence: CC0-1.0, credit: PetTrack}
  cow_poses: {species: cow, licence: CC0-1.0, credit: PetTrack}
  sheep_poses: {species: sheep, licence: CC0-1.0, credit: PetTrack}

coats:
  solid: {pattern: solid, licence: CC0-1.0, credit: PetTrack}
  tabby: {pattern: tabby, species: [cat], licence: CC0-1.0, credit: PetTrack}
  brindle: {pattern: brindle, species: [dog], licence: CC0-1.0, credit: PetTrack}
  spotted: {pattern: spotted, species: [dog, cat, horse, cow], licence: CC0-1.0, credit: PetTrack}
  piebald: {pattern: piebald, licence: CC0-1.0, credit: PetTrack}
  tortoiseshell: {pattern: tortoiseshell, species: [cat, dog], licence: CC0-1.0, credit: PetTrack}
  points: {pattern: points, licence: CC0-1.0, credit: PetTrack}
  dapple: {pattern: dapple, species: [horse], licence: CC0-1.0, credit: PetTrack}
  saddle: {pattern: saddle, species: [dog], licence: CC0-1.0, credit: PetTrack}
  socks: {pattern: socks, species: [dog, cat, horse], licence: CC0-1.0, credit: PetTrack}
  blaze: {pattern: blaze, species: [dog, cat, horse, cow], licence: CC0-1.0, credit: PetTrack}

# Packaged reductions of Blender's studio lights. They light the scenes, and are the default
# backgrounds in training.
skylights:
  city: {blender: city.exr, licence: CC0-1.0, credit: "Greg Zaal, Poly Haven"}
  courtyard: {blender: courtyard.exr, licence: CC0-1.0, credit: "Greg Zaal, Poly Haven"}
  forest: {blender: forest.exr, licence: CC0-1.0, credit: "Greg Zaal, Poly Haven"}
  interior: {blender: interior.exr, licence: CC0-1.0, credit: "Greg Zaal, Poly Haven"}
  night: {blender: night.exr, licence: CC0-1.0, credit: "Greg Zaal, Poly Haven"}
  studio: {blender: studio.exr, licence: CC0-1.0, credit: "Greg Zaal, Poly Haven"}
  sunrise: {blender: sunrise.exr, licence: CC0-1.0, credit: "Greg Zaal, Poly Haven"}
  sunset: {blender: sunset.exr, licence: CC0-1.0, credit: "Greg Zaal, Poly Haven"}

# Nothing below is used until `pettrack assets fetch` downloads it.
optional:
  bicolor_cat:
    species: cat
    licence: CC-BY-4.0
    credit: '"Bicolor Cat" (https://sketchfab.com/3d-models/bicolor-cat-e623a618ca344a8393d7ba4d63ec23cf)
      by kenchoo, based on "Fripouille" by Guillaume Bolis'
    files:
      - url: https://raw.githubusercontent.com/code4fukui/vr-cats/07d89cc09adc25dcf93e187c35e72bf42b7a8ee8/bicolor_cat.glb
        sha256: 4b395ba943d647f4c490c982a70fa2175ef91569615773da7ef3429e427ed21a
  mesh2motion_fox:
    species: dog
    licence: CC0-1.0
    credit: Scott Petrovic and Mesh2Motion contributors
    files:
      - url: https://raw.githubusercontent.com/Mesh2Motion/mesh2motion-app/029e46c7cd12a087a1100d303c91e7dca8f3ef8f/static/animations/fox-animations.glb
        sha256: 80e80641a5692a14aba7616a46d2a28d3595479764887c578c766b99dba8a0d0
  mesh2motion_dog:
    species: dog
    licence: CC0-1.0
    credit: Scott Petrovic and Mesh2Motion contributors
    files:
      - url: https://raw.githubusercontent.com/Mesh2Motion/mesh2motion-app/029e46c7cd12a087a1100d303c91e7dca8f3ef8f/static/models-variation/fox-dog.glb
        sha256: b7eed87d95d91eb05605cefd591e5931c52f1152305db5337335ce792138678b
  mesh2motion_cat:
    species: cat
    licence: CC-BY
    credit: '"Carrot" by David Revoy, via Mesh2Motion (https://github.com/Mesh2Motion/mesh2motion-app)'
    files:
      - url: https://raw.githubusercontent.com/Mesh2Motion/mesh2motion-app/029e46c7cd12a087a1100d303c91e7dca8f3ef8f/static/models-variation/fox-cat.glb
        sha256: 0470928f92afae5331454951bab2a1159e929265843192a9f247b5639ba90625
  mesh2motion_horse:
    species: horse
    licence: CC0-1.0
    credit: Scott Petrovic and Mesh2Motion contributors
    files:
      - url: https://raw.githubusercontent.com/Mesh2Motion/mesh2motion-app/029e46c7cd12a087a1100d303c91e7dca8f3ef8f/static/animations/horse-animations.glb
        sha256: c6f890c307e457b9aa7cceda1fbc1e39f8e6723ef340f23e3e667e122673b51c
  mesh2motion_plain_horse:
    species: horse
    licence: CC0-1.0
    credit: Scott Petrovic and Mesh2Motion contributors
    files:
      - url: https://raw.githubusercontent.com/Mesh2Motion/mesh2motion-app/029e46c7cd12a087a1100d303c91e7dca8f3ef8f/static/models-variation/fox-horse.glb
        sha256: 435b20d31234ab11da3242d30df1464d70a39221f801d13e0ddb87deff118fde
  quaternius_horse:
    species: horse
    licence: CC0-1.0
    credit: Quaternius (https://quaternius.com)
    files:
      - url: https://raw.githubusercontent.com/trebeljahr/quaternius-showcase/eab2e43a7e688dad1cc6be764c1c4ba593e1961c/public/glb/animals_pack/Horse.glb
        sha256: fbddb2c97179eca896ec69c985cd9cc74540484510776c400df64e088e9f2414
  quaternius_husky:
    species: dog
    licence: CC0-1.0
    credit: Quaternius (https://quaternius.com)
    files:
      - url: https://raw.githubusercontent.com/trebeljahr/quaternius-showcase/eab2e43a7e688dad1cc6be764c1c4ba593e1961c/public/glb/animals_pack/Husky.glb
        sha256: b2cb13fa470367cdfa3fb90184f13ccb65f256e009bd4dbc26121f0c541d0cda
  quaternius_shiba:
    species: dog
    licence: CC0-1.0
    credit: Quaternius (https://quaternius.com)
    files:
      - url: https://raw.githubusercontent.com/trebeljahr/quaternius-showcase/eab2e43a7e688dad1cc6be764c1c4ba593e1961c/public/glb/animals_pack/ShibaInu.glb
        sha256: 4c8d4d9361a3abd4ef08a9a09aeabf1eb5d4cbddfd4ce271aacf64a254f1dbc1
  quaternius_cat:
    species: cat
    licence: CC0-1.0
    credit: Quaternius (https://quaternius.com)
    files:
      - url: https://raw.githubusercontent.com/beep2bleep/FreeAssetsByKenneyNLandQuaternius/dea756baf3b3a4889d8c245e456a4791f961578a/FreeModels%20by%20Quaternius%5BPatreon%5D/Characters%20and%20Animals/Animal%20Pack%20Vol.2%20-%20Jul%202017/FBX/Cat.fbx
        sha256: 24d03762bcbcdf5414516354b0d80c6580a0ffd7b5abe4d8edd26ad7bf7a0db5
  quaternius_dog:
    species: dog
    licence: CC0-1.0
    credit: Quaternius (https://quaternius.com)
    files:
      - url: https://raw.githubusercontent.com/beep2bleep/FreeAssetsByKenneyNLandQuaternius/dea756baf3b3a4889d8c245e456a4791f961578a/FreeModels%20by%20Quaternius%5BPatreon%5D/Characters%20and%20Animals/Animal%20Pack%20Vol.2%20-%20Jul%202017/FBX/Dog.fbx
        sha256: a7250b3c68857120e6da0fd9ea2cdb4a4493823b6afed371b7aa9208407af039
  quaternius_farm_horse:
    species: horse
    licence: CC0-1.0
    credit: Quaternius (https://quaternius.com)
    files:
      - url: https://raw.githubusercontent.com/beep2bleep/FreeAssetsByKenneyNLandQuaternius/dea756baf3b3a4889d8c245e456a4791f961578a/FreeModels%20by%20Quaternius%5BPatreon%5D/Characters%20and%20Animals/Farm%20Animals%20Animated%20%20-%20Jun%202018/FBX/Horse.fbx
        sha256: 6db270ddc7591e9a013f96eab445031381fa6d5d68d2feba567f964e0fe68d90

  # Background photos. reduced_sha256 is that of a 512-pixel JPEG copy, which `--from` accepts.
  # An original with no sha256 is pinned by the commit in its address, and must decode whole.
  gb82_photos:
    licence: CC0-1.0
    credit: GB82 image set, Gianni Rosato
    files:
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/bulb-lossless.png
        reduced_sha256: 42ab5284abb6f09803cee848cb0043501d19d5c4aad927971432c463a0efec7e
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/city-lossless.png
        reduced_sha256: 7e6f6f8ea9ac5751dbae02dea9d5448e811dec633ad7280d511f7dd2cba01106
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/flowers-lossless.png
        reduced_sha256: ab513311a24815d39db53a65aa5246242043117c974262932a6801e743b4ed2c
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/grass-lossless.png
        reduced_sha256: 273e29b54c03fa129b75636d25bb1f4044c3cfb1294a4c278fd6015c59fa13d1
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/guitar-lossless.png
        reduced_sha256: 7aadad01ee4edab46c7448e3d29dd2e22a97effdae7de8550f43c1998e0dbfe1
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/haze-lossless.png
        reduced_sha256: 113fa34f54e3c49257d21c01e5a3bb052fe4e59a3103eb1c5ccb4dee7c243146
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/night-lossless.png
        reduced_sha256: c1d55cf5885328a7894fc78496790772da7a4b4490477abdea0cad5e2ed0240e
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/nyc-lossless.png
        reduced_sha256: 9d66d4274908aad80e28994af09df6b584465ecdd7789a4127485d5fe75b13bf
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/path-lossless.png
        reduced_sha256: 0adc4f9d6ea950ee5f292092c4e5f71bd9926449e8e035cac0a83a6d4f4ee86b
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/pixel-lossless.png
        reduced_sha256: 4f42ac6d6659494ec03e589cdcf07124f123a9fb307ad6a4b067dc14f7f0c3b8
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/prudential-lossless.png
        reduced_sha256: 00c6fbcf95b63f95415ecd3480890c87575257c5473da6f1b6826afe987fcec6
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/reflect-lossless.png
        reduced_sha256: 7fb806e8484e929b439f02a7e11122bc313bf11b743d39721a323bf771f626c2
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/sand-lossless.png
        reduced_sha256: 6802f4320d6216792a6e727b16321c4609c8c3172059d8ad9136ac8057dcb363
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/sumac-lossless.png
        reduced_sha256: bc6da3efd37ae882a158329dd975d065f8662ebc08aa1e3cb907207795d98988
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/sunset-lossless.png
        reduced_sha256: cb063cbdd363134a1225b30fe63690c743af4288a4ca51c1415fa2045dfaa619
      - url: https://raw.githubusercontent.com/gianni-rosato/gb82-image-set/502f9f94cb73d1ad5c89ce06fe6b100d0a27df8f/png/waves-lossless.png
        reduced_sha256: 5e528a093c5c7a5948224e1c8640e7cc69d5e507c5759ec9aded9ac8ca6b95e3
  kodak_photos:
    licence: Unrestricted use
    credit: Kodak Lossless True Color Image Suite, Eastman Kodak Company
    files:
      - url: https://r0k.us/graphics/kodak/kodak/kodim01.png
        save_as: 1.png
        sha256: a56e27cbf5f843c048b6af1d6e090760e9c92fadba88b7dee0205918a37523bd
        reduced_sha256: c5978797c4c3589c831200ab473c5618457d5d044944860842e853c3aae1b0bc
      - url: https://r0k.us/graphics/kodak/kodak/kodim11.png
        save_as: 11.png
        sha256: 7936814b58b5387fce2e4e2488b4ec830dadd95fa9520f358ddb30990b50f2b6
        reduced_sha256: 1fddafa23d8a932c136570807921da55e0932c45c1a1bac6ac3683170e1f81f7
      - url: https://r0k.us/graphics/kodak/kodak/kodim13.png
        save_as: 13.png
        sha256: bc34a3ce58dea09dce1704c997171602de90cb34d0c8503a988b77f473d39b08
        reduced_sha256: edfd9c99aafd62205d8013e81be82c774504792ee7076d0fe42c0e1e252548ac
      - url: https://r0k.us/graphics/kodak/kodak/kodim16.png
        save_as: 16.png
        sha256: a89c7268ccd4718ba424a99fc4643c572cf692ca6eae887185ceb4e9f11d2e54
        reduced_sha256: ac9a3f387aeb09e93cda44a35e30b450f33bb030cf3b1559e1ef6aba106b90f0
      - url: https://r0k.us/graphics/kodak/kodak/kodim19.png
        save_as: 19.png
        sha256: b7450b264b1b0a411390d8931b112c27905a992520fc90569dc4b920aa32bbdc
        reduced_sha256: 8a915b5efb1dc3224b5a20363553c4b5ea6c9e6414efbac02e563033e20e7b5f
      - url: https://r0k.us/graphics/kodak/kodak/kodim02.png
        save_as: 2.png
        sha256: 4f4b74a79237e311d72cad958237b5f7088d8bce1c82305ebefe1a70e3022dfd
        reduced_sha256: 326e3e299d661f87d2f43f5abdc6319ff2cd4a0f9de38e3e8734d7190358b771
      - url: https://r0k.us/graphics/kodak/kodak/kodim20.png
        save_as: 20.png
        sha256: 3b46c71e3b92a563820ba32936be8330c586c41f938efd94be938386aae4328a
        reduced_sha256: 65099a3a4e94d97e9451a3dcac4e72f72e3587cb932db43306077e41879137b4
      - url: https://r0k.us/graphics/kodak/kodak/kodim21.png
        save_as: 21.png
        sha256: ac958597c82073f6bb65129c68f72b651db5b9efd82e11547d07350214bc268b
        reduced_sha256: 7e27041d8052845299983f8e711afe443070f3dfbfc6db2931e3941af83d2a52
      - url: https://r0k.us/graphics/kodak/kodak/kodim22.png
        save_as: 22.png
        sha256: 1cee58eb1f2d9c7ebb254d208a03c783ce6cf2c4d8c2cf45e235dd23b4ce1b29
        reduced_sha256: 132f70b2d312f6739fc6bdfdb62776262699cd6efbcd6cc840bc9d52673a9039
      - url: https://r0k.us/graphics/kodak/kodak/kodim03.png
        save_as: 3.png
        sha256: e25ca1ff2f0c0cb5fdfd5f9b0a0bb21ac4c3de3c84a67f35b09a85d3306249db
        reduced_sha256: 1f4ca53f8669487bd41e84982c0ca988d12295677c5fc632be5a60a1587183d2
      - url: https://r0k.us/graphics/kodak/kodak/kodim06.png
        save_as: 6.png
        sha256: 363510303b715d4cbc384e1ce227e466b613a09e1b71ae985882bf8e7fbd9b18
        reduced_sha256: ef466ac1ea3fd9a31ab2dd831a9386477eb81b75f1653e68faf0491135f42a88
      - url: https://r0k.us/graphics/kodak/kodak/kodim07.png
        save_as: 7.png
        sha256: b77d3f006f42414bb242222e0482e750c0fb9e5ee8d4bed2f6f11c5605fe54a4
        reduced_sha256: e86248884f39aabe6caa5c28ae8049fc5ebb3879168f509d4e1a21b6b4b05fe3
      - url: https://r0k.us/graphics/kodak/kodak/kodim08.png
        save_as: 8.png
        sha256: ba23983c76b4832ee0e8af0592664756841a16779acd69f792e268fb6d13d6e7
        reduced_sha256: c4f9db3e3151eb43e9aba2c1b19388ad5891a59460146d3aeb82b9223b2492e7
      - url: https://r0k.us/graphics/kodak/kodak/kodim09.png
        save_as: 9.png
        sha256: 6a4361c2fc194feb4edaa9f9a4a0620fb9943e460ac7fdf037fb0f6dd6607a7d
        reduced_sha256: a2792927282cba3db74865b99f690083035b228b37827c85ea5190e70f930704
  clic2025_photos:
    licence: Unsplash License
    credit: Challenge on Learned Image Compression 2025
    files:
      - url: https://raw.githubusercontent.com/imazen/codec-corpus/55decfe826d350815e3af3b5ac69b882fb2943d3/clic2025/validation/0c49a5cce349020bbba2f97ae41e90ba.png
        reduced_sha256: caa3e9c88e015b8710b29d3b879e0ea600ba3400fa91a495768f8fc0deb9a901
      - url: https://raw.githubusercontent.com/imazen/codec-corpus/55decfe826d350815e3af3b5ac69b882fb2943d3/clic2025/final-test/1b4ad095795ac552b38a21d51be7bfaee8e7d0a70619d84767814321df4ed062.png
        reduced_sha256: 975d26d99e849d3c4f81b173816d50c7fdb88b41052c382a6bd13ef52fb5af14
      - url: https://raw.githubusercontent.com/imazen/codec-corpus/55decfe826d350815e3af3b5ac69b882fb2943d3/clic2025/validation/22ea12c903e41583b7c469cb86040157.png
        reduced_sha256: 98222b13d99b542f7642aaafad34fd3ef31e9187e5889535251b6dc058bb9c79
      - url: https://raw.githubusercontent.com/imazen/codec-corpus/55decfe826d350815e3af3b5ac69b882fb2943d3/clic2025/validation/7e499613c3e376ea93afb3649719abeb.png
        reduced_sha256: efb1efbe8ba2e330800d2675c021332151777bb55e9dbcc4db5d88bb7a6da461
      - url: https://raw.githubusercontent.com/imazen/codec-corpus/55decfe826d350815e3af3b5ac69b882fb2943d3/clic2025/final-test/a2a946cc516f9eec0f141da3c31a96df94fe342c651af46f0d38f6c04400323a.png
        reduced_sha256: 7fa2a49e22a9f46491648def420938f4b369fd0c513ed9f792b17f0c59f25eec
      - url: https://raw.githubusercontent.com/imazen/codec-corpus/55decfe826d350815e3af3b5ac69b882fb2943d3/clic2025/validation/aed95e005df28e790519eefb6eb1e565.png
        reduced_sha256: fc167e2e0dd0564c8b330cf6db81fc17788931140da31c3ea6b282a0ca13ef98
      - url: https://raw.githubusercontent.com/imazen/codec-corpus/55decfe826d350815e3af3b5ac69b882fb2943d3/clic2025/validation/c80999cd5533e448167cd9b3ccfa2a37.png
        reduced_sha256: bc6ba373729519b5ef72f20adf90ed8693ddb9414bef18fd94775ff18d8dd8c0
  popos_photos:
    licence: Public domain
    credit: Unsplash photos among the Pop!_OS wallpapers; the file names give the photographers
    files:
      - url: https://raw.githubusercontent.com/pop-os/wallpapers/03a25a14a76eaf3825b980ab50aad6698c1c5a35/original/ahmadreza-sajadi-10140-edit.jpg
        reduced_sha256: 7736ada38901a53a1538cd049d614305a57d185146f32fc4749e7f0a9f56b7fe
      - url: https://raw.githubusercontent.com/pop-os/wallpapers/03a25a14a76eaf3825b980ab50aad6698c1c5a35/original/jad-limcaco-183877.jpg
        reduced_sha256: 2bbe9bf0a2e515efc84bfe121b6271d9a51decb15fbffa55b3b4d0c361072c01
      - url: https://raw.githubusercontent.com/pop-os/wallpapers/03a25a14a76eaf3825b980ab50aad6698c1c5a35/original/jared-evans-119758.jpg
        reduced_sha256: 32fe155d827eb45a868a2bd0a2bd3c8ad8a7fa290dc094b2a52443ce0c4354ba
      - url: https://raw.githubusercontent.com/pop-os/wallpapers/03a25a14a76eaf3825b980ab50aad6698c1c5a35/original/kait-herzog-8242.jpg
        reduced_sha256: 88650aba4e28ecdb4e74b3b7c9b0b2629f1c5f8411f7ab929daf0f6f15175a20
      - url: https://raw.githubusercontent.com/pop-os/wallpapers/03a25a14a76eaf3825b980ab50aad6698c1c5a35/original/samuel-zeller-337041.jpg
        reduced_sha256: 727340fd1c63fa6d63e1648411ed16a954fcc64a0664dc13059ec97a0585c360
      - url: https://raw.githubusercontent.com/pop-os/wallpapers/03a25a14a76eaf3825b980ab50aad6698c1c5a35/original/sean-afnan-244576.jpg
        reduced_sha256: 9b0910a22ff32c96972e7618b05e189a0119ead1898f7a211bb351300c341435
